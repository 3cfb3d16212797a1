"""Answering a run's calls from a log. A fork, a rewind, a resume and a replay all do it here.

- `index`: A log as a tree of calls, ready to look things up in.
- `cut`: Which part of a log a fork goes through again.
- `match`: Which logged call a new call is.
- `cursor`: How far a run has come in the log, and which outcome is due next.
- `divergence`: Where a replay differs from its recording.
- `splice`: One log for a fork of a replay, which has both a past and a recording.
- `effects`: Which logged request outside a tool a new one is. It never waits at the gate.
- `secrets`: Putting back what a file has hidden.
"""
