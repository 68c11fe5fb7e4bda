"""Linear models for questions: a scorer finds the sentences, and a reader answers from them."""
