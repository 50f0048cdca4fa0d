"""Other servers of the same tree. They check no key and record nothing."""
