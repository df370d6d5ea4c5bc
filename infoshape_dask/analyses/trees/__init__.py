"""The parts of hierarchical clustering."""
