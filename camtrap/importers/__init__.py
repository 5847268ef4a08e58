"""Reads the labels, boxes and deployments that people and other tools have saved.

Each input format has one module. `registry` selects the module for a file of labels, and `matching`
assigns the rows that it returns to stored images and videos.
"""
