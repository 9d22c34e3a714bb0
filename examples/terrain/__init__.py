"""Drainage networks, river terraces and simplified meshes from elevation models."""
