"""Tool chains, the disk cache and the C support library. Never imports the compiler."""
