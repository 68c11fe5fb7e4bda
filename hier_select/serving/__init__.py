"""HTTP: the prediction server, and the parts that the review server shares with it."""
