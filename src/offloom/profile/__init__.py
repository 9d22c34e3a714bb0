"""What a program did with its devices."""
