"""Prediction without torch: text rules, tokens, the n-gram models, selection and records.

An export contains a copy of this folder. Its modules may therefore import only each other, numpy,
`regex`, `sentencex`, `tokenizers` and, for a neural model's graphs, ONNX Runtime.
"""
