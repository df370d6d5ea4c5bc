"""Zarr stores and file formats."""
