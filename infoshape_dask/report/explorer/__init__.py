"""The interactive part of the page: its data, its script and its plotting library."""
