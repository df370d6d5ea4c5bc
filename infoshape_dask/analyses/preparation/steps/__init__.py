"""The steps that preparation learns and repeats."""
