"""Figures as plain data, and their two renderers: SVG for the page and matplotlib for `isd.plot`."""
