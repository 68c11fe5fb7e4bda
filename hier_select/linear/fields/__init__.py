"""Fits the readers of fields, from their questions and from filled rows."""
