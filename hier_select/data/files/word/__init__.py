"""The Word reader: the ZIP package, automatic numbering, formatting, and the text."""
