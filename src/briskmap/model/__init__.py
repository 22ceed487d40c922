"""A fitted model: how the stages make one, and what can be done with it."""
