"""Checks of each camera's clock, view and activity."""
