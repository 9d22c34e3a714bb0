"""Find how storage and numbers can be written in C at a point of the program."""
