"""From an OpenMP region in C to IR. Each class here builds on the one before it: `Scopes`,
`Memory`, `Variables`, `Expressions`, `Calls`, `Statements`, `Constructs`."""
