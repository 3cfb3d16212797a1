"""A writer for each format, by the name that a loaded run gives it."""

from tests.transcripts import samples, tool_logs

WRITERS = {writer.__name__: writer for writer in (*samples.WRITERS, *tool_logs.WRITERS)}
OTHER_SPELLINGS = {"otlp": "otel_genai", "jaeger": "otel_genai", "openhands_sdk": "openhands"}
