"""A second copy of the API, in a process of low priority, for requests that are too heavy."""
