"""The example agents, and the app that hosts them."""
