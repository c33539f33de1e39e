"""The processes that users' code starts. They end with an attempt that is abandoned, and with their worker."""
