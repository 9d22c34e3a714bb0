"""IR to source text. Nothing here optimises."""
