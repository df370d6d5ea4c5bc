"""K-means and its parts."""
