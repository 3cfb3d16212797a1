"""Repeat detection: functions of the log, the same live and on recordings.

Read `policy` first, then `watcher`, which applies the `guard` and the `rules` to each event.
`findings` groups the detections into loops.
"""
