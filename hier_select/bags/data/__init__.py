"""Reads bags from files and arrays."""
