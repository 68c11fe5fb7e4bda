"""Bags, from the files and arrays that hold them."""
