"""Concurrency primitives."""
