"""Readers of the log: tables, differences, assertions and pictures."""
