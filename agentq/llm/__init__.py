"""Messages, the model protocol and the Anthropic adapter."""
