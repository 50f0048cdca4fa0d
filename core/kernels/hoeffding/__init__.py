"""Hoeffding trees: `grower` is the loop, and `splitter` decides whether a leaf splits."""
