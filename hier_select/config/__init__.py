"""The keys of recipes, with their types and defaults."""
