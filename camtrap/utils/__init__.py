"""Utilities that know no camera-trap concepts."""
