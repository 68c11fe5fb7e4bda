"""Reads the rows of CSV files, JSON files and Python objects."""
