"""Runs the command line as `python -m camtrap`."""

from camtrap.cli.main import main

main()
