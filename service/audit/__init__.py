"""The hash-chained log of every decision and change: appending, verifying and erasing."""
