"""The steps that preparation learns and repeats."""

# The name under which a step is stored: (module, class)
STEPS = {
    "outline matching": ("outlines", "OutlineMatching"),
    "template fitting": ("point_sets", "TemplateFitting"),
    "ordering": ("ordering", "Ordering"),
    "estimation": ("estimation", "Estimation"),
    "sliding": ("sliding", "Sliding"),
    "symmetry": ("symmetry", "Symmetry"),
}
