"""Pages that explain a model to a colleague."""
