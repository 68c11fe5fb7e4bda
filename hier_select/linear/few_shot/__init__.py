"""Fits an n-gram model from `data.labels`: the labels' names, and rows with or without a label."""
