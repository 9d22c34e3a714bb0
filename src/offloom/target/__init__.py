"""Descriptions of machines, as data."""
