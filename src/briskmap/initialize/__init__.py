"""Where the layout starts. The optimizer chooses the scale."""
