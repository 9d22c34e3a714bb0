"""Plain Python and NumPy, compiled for every processor you own."""
