"""Shapes as equal-weight mixtures of round Gaussians, one at each landmark (Peter and Rangarajan 2006).

Inside this package lengths are in units of σ, the Gaussians' common width.
"""
