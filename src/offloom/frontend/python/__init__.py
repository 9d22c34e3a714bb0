"""Python and NumPy to IR, by abstract interpretation of the syntax tree."""
