"""A folder of conversations as a suite of tests. Read `suite` first."""
