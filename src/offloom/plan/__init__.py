"""Which transforms to apply, and with which parameters."""
