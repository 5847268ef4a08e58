"""Image augmentations that keep the boxes consistent with the pixels."""
