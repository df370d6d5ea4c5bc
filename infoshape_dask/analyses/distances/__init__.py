"""The matrix of distances, and what is reduced from it without storing it."""
