"""Model folders in the Hugging Face format: config, weights, model card and locking."""
