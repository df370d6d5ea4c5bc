"""The parts of K-means."""
