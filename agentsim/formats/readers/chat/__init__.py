"""Reads the providers' chat APIs, whose messages most other formats embed.

Read `openai_chat` first. `anthropic` and `openai_responses` build on it. They do not use the codecs
for messages: a log may be in any dialect, and what a reader leaves out has to be counted.
"""
