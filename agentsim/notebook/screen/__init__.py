"""What the panel shows, as JSON data. `run_view` puts the parts together."""
