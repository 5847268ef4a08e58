"""The ways to run the backbone."""
