"""The parts of generalised Procrustes analysis."""
