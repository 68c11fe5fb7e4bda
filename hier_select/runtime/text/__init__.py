"""Turns a text into sentences and tokens, with exact offsets."""
