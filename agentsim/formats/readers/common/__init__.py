"""Holds what all readers share.

Read `drafts` first: a reader makes those messages, calls and results. It adds them to the
`RunBuilder` in `builder`, which makes the log. `content` and `prompts` parse the fields that many
formats have, and `siblings` opens related files.
"""
