"""From a run to a test: export, sweeps and the pytest plugin."""
