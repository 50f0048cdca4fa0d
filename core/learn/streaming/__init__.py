"""The Hoeffding tree: learning from a stream of rows in bounded memory."""
