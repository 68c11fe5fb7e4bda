"""Has an LLM label documents. It only produces records, and no model depends on it."""
