"""Runs pipeline tasks on threads, worker processes or Ray."""
