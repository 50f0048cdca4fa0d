"""Models of other libraries, converted to ours. It runs on the user's side, and unpickles nothing.

A reader for each library gives a `Source`, and `conversion` makes a model of any source.
"""
