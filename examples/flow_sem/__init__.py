"""Incompressible Navier-Stokes flow, by spectral elements on deformed hexahedra."""
