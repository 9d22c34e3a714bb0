"""What runs beside compiled code whose arrays are split by rows among processes or devices."""
