"""Reads the providers' chat APIs, whose messages most other formats embed.

Read `openai_chat` first. `anthropic` and `openai_responses` build on it.
"""
