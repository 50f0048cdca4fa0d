"""The search for a node's best binary split, shared by CART, boosting and Hoeffding trees."""
