"""The request and response models of the JSON API. Their field names are a released format."""
