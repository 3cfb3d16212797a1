"""What the adapters for other frameworks have in common."""
