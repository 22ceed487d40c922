"""Nearest neighbors: finders propose candidates, the metric ranks them, descent refines them."""
