"""Requests to a model, held where an HTTP client sends them.

The hooks in `hooks.clients` turn each client's request into a plain one, and `routing` says what
becomes of that. A program's request is an `exchange`, which is one model call at the gate.

- A live response reaches the program as the server sent it. We read a copy.
- A fork gets the same bytes, less cookies and credentials. Only a reply that was edited or written
  by hand is encoded by us. It goes to Gemini with the placeholder for a thought signature.
- An SDK's own retries count as one call, and a pause uses up no timeout.
- Other traffic is logged as an effect. Outside a tool, `outside` also records it and plays it back.
- All traffic outside a simulator passes untouched.
- An SDK's async request is sent with `Connection: close`, as each fork has its own event loop.
"""
