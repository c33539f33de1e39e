"""Tools and their registry."""
