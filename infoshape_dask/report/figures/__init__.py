"""The figures that several analyses share. Each function describes one panel."""
