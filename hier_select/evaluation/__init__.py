"""Scores models and their rationales, beside baselines."""
