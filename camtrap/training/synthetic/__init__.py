"""Synthetic cameras and memory banks for training stage 2."""
