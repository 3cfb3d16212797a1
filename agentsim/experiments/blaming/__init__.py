"""Finds the words of a request that make a model act as it did, by leaving pieces out.

Read the modules in this order:

1. `pieces` cuts a request up, and leaves some of it out.
2. `respondents` puts one such question to the model, and `questions` puts many, within a budget.
3. `outcomes` says what a reply amounts to.
4. `narrowing` finds one piece that matters. `search` decides what to ask, and what to name.
5. `blame` is the entry. `findings`, `sources`, `marking` and `result` say and show what was found.
"""
