"""Describing and testing the variation of shape."""
