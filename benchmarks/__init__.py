"""Benchmarks of speed, memory and accuracy, each with its target. Run from the repository root."""
