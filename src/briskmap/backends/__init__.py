"""The stages on a GPU, and on rows that do not fit in memory. Their types stay the same."""
