"""Running recorded conversations through a graph, with their replies in place of a model."""
