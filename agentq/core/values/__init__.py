"""What `core.codec` needs to carry the parts of a value that JSON loses."""
