"""Support for tests: the export of a run as a test, and the pytest plugin."""
