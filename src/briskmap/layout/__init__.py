"""The one optimizer, and the forces that it follows."""
