"""The OpenAI Agents SDK.

A handoff's `on_handoff` runs again in a fork. If a handoff is mocked, the agent stays and gets the
mock's value. A conversation kept by `previous_response_id` forks like any other, but one with a
`conversation_id` is shared with its forks. The `prompt_cache_key` that the SDK makes up for each
run is not kept.
"""
