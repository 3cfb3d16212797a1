"""Reads the results of benchmarks, whose runs come with a reward.

Read `tau_bench` first. `tau2_ticks` is a part of `tau2_bench`, and `inspect_events` is a part of
`inspect_ai`.
"""
