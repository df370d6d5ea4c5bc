"""Making cohorts from arrays, simulations and files, and writing them out."""
