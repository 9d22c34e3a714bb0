"""Graph algorithms, variants of ragged loops, and edge updates."""
