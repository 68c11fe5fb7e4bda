"""Writes records to files, in each of the output formats."""
