"""CART. Its splits are chosen in `kernels.cart.splitter`."""
