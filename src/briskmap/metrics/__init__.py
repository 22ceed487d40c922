"""Distances. Each is a change of coordinates and a formula, written once for all kinds of rows."""
