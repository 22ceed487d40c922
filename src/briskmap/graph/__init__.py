"""From neighbors to the fuzzy graph."""
