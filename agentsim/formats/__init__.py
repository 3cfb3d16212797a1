"""Files: our own format, and other people's transcripts."""
