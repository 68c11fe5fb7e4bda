"""Records, their exports and their scoring."""
