"""Paths and maps from one shape to another."""
