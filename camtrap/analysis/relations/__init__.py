"""Scene graphs: the spatial and learned relations between a frame's detections and zones."""
