"""The event log and the values in it: plain data."""
