"""The Word reader: the ZIP package, automatic numbering, and the text."""
