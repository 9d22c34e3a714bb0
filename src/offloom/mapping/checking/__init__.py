"""Find the faults and the waste in the mappings that a program has."""
