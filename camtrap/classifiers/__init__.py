"""Species classifiers and embedding utilities. They work on NumPy arrays, without torch."""
