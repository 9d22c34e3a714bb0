"""What a program did with its devices: from its events to findings, and from those to reports."""
