"""Decodes bytes into pixels."""
