"""Code that only opens what users stored with earlier releases."""
