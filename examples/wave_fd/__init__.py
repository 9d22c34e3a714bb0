"""Acoustic waves in 2-D and 3-D, by high-order finite differences."""
