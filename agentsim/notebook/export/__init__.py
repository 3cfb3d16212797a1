"""What the panel writes for use without a kernel: HTML, a saved table, and Python source."""
