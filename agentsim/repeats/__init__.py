"""Repeat detection: functions of the log, the same live and on recordings."""
