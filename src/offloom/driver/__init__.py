"""The pass list, and reports on what it did."""
