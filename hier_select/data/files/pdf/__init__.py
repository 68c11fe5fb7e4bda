"""The PDF reader. `text.py` runs the steps that the other modules define."""
