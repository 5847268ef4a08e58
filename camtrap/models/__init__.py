"""Context R-CNN: tensors in, tensors out."""
