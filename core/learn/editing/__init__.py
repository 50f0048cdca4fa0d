"""Editing a tree by hand, and training around the splits that people fixed."""
