"""Use cases shared by the command line, the web API and the Python API."""
