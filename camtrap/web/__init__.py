"""The web UI and the JSON API that it uses."""
