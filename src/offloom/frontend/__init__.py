"""Source languages to IR. All language meaning ends here."""
