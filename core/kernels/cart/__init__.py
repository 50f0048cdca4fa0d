"""CART: `grower` is the loop, `splitter` chooses a node's split, and `partition` makes it."""
