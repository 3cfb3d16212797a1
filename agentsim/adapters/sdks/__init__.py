"""Model calls that are made straight through a provider's SDK.

- The `openai`, `anthropic` and `google-genai` SDKs are held round their own retries, which so
  count as one call. A pause uses up no timeout.
- Such a request sent with `httpx` or `httpx2` alone, as LiteLLM does, is held too. Each attempt is
  then a call.
- A recorded or hand-written reply goes back in the provider's own form, and needs no server.
- A stream shows in the panel as it comes. The program gets it once it is whole.
- No header, key or cookie is logged. Other traffic, and all traffic outside a simulator, passes
  untouched.
- An async request is sent with `Connection: close`, as each fork has an event loop of its own.

A call that is written by hand goes to Gemini with the placeholder that it accepts for a thought
signature.
"""
