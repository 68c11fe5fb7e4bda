"""Exports a model as an installable project that does not need torch."""
