"""What a mock is, and which one wins."""
