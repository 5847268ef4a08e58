"""Training of both detector stages from labeled images."""
