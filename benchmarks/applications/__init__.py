"""The terrain and imaging examples, beside their peers."""
