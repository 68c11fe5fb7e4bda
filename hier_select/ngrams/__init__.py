"""Fitting linear sentence votes, with numpy, scipy and liblinear. Word ids in, arrays out."""
