"""Messages, the model protocol and a folder for each adapter."""
