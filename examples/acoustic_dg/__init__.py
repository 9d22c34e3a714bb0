"""Acoustics on triangles and tetrahedra, by the nodal discontinuous Galerkin method."""
