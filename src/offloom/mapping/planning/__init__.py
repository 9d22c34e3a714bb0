"""Choose the directives, and write them into the text."""
