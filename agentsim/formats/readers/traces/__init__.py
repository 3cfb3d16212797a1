"""Reads what was recorded from outside an agent: tracing spans and HTTP cassettes.

Read `spans` first. `otel_genai`, `langfuse` and `langsmith` each turn their records into its
`Span`, and `trace` turns one trace's spans into a run. `span_dialects`, `span_messages` and
`payloads` parse a span's attributes. `vcr` reads cassettes, with the help of `interactions` and
`provider_tools`, and `har` turns its entries into a cassette's.
"""
