"""What a mock is, and which one wins.

Read `scopes` first: it finds the mock for a call. `table` holds one scope's mocks, and `catalog`
checks them against the agent's tools.
"""
