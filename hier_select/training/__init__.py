"""Trains or cross-validates a recipe. `linear` and `neural` do the fitting."""
