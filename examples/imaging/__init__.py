"""Image filters and sorting, on one device or shared between two."""
