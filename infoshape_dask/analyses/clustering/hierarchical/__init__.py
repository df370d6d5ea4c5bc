"""Hierarchical clustering and its parts."""
