"""Reads the histories that agent frameworks save.

Read `pydantic_ai` first: it shows a whole reader that depends on no other.
"""
