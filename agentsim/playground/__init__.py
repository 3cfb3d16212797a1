"""What `agentsim lab` and `agentsim playground` serve, and how they start."""
