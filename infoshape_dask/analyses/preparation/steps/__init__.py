"""The steps that preparation learns and repeats."""

# The name under which a step is stored: (module, class)
STEPS = {
    "estimation": ("estimation", "Estimation"),
    "sliding": ("sliding", "Sliding"),
    "symmetry": ("symmetry", "Symmetry"),
}
