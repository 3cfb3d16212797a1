"""Many runs of one agent: sweeps and trials."""
