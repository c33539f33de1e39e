"""The run viewer: pages rendered on the server, and one small script that keeps them fresh."""
