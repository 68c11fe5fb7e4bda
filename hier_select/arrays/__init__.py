"""Ragged batches, sparse rows and selection in numpy alone, so that exports can carry them."""
