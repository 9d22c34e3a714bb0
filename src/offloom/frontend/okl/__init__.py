"""OCCA's kernel language to IR, by way of the C front end."""
