"""Reads values such as dates and names from documents, by choosing among their candidates."""
