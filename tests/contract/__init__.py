"""Tests of the names and files that users depend on.

They use only the command line, `camtrap.api`, HTTP and files, and state each expected name as a
literal. Added columns and keys pass. A failure means that a user's script or data would break.
"""
