"""The gate that every model call and tool call passes, and what schedules it."""
