"""Which copy of which data is good at each point, under written or planned mappings."""
