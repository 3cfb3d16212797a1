"""Many runs of one agent: trials, sweeps, and the searches for a cause and for its words.

Read the modules in this order:

1. `plans` describes the runs, and `cases` plays one of them.
2. `scheduler` plays many, on an executor and within a budget.
3. `trial_runner` repeats plans and counts the results. `trials` and `sweeps` are built on it.
4. `search` uses the scheduler to find a cause.
5. `blaming` asks one model call again, to find the words behind its reply.
"""
