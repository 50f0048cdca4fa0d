"""Boosting: `grower` is the loop, `gradients` feeds it, and `splitter` chooses a node's split.

A Newton step is a regression with the Hessian as each row's weight and the negative gradient as its
moment, so CART's totals, gains and categorical searches serve as they are.
"""
