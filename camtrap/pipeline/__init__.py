"""Joins sources, model, memory and catalog into one pipeline."""
