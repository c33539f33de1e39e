"""What a node, a condition or a tool can reach while it runs."""
