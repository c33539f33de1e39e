"""One call to a tool, from its approval to its result."""
