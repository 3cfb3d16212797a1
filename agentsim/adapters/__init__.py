"""Other frameworks' agents, and recordings, on the one gate."""
