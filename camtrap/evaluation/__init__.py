"""Accuracy of the whole pipeline on labeled datasets."""
