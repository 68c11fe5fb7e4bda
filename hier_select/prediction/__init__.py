"""Runs a loaded document model over rows, from Python or from the command line."""
