"""Fits n-gram models with scikit-learn, and reads and writes their folders."""
