"""Write and check the data mappings of OpenMP programs."""
