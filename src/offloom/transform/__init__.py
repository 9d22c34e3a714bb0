"""IR to IR. A transform checks that it is legal and never judges profit."""
