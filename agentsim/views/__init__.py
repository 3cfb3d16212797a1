"""Readers of the log: tables, differences, assertions and pictures.

Read `rows` first: it decides what an event says in every view. `timeline` makes the DataFrames.
"""
