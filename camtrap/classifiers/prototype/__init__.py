"""The few-shot classifier, which compares embeddings with prototypes of the labelled species."""
