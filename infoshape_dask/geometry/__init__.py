"""Metrics, geodesics, warps and superimposition, on NumPy arrays."""
