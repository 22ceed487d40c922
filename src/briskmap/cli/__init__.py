"""The briskmap command."""
