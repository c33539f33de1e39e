"""The HTTP API and the run viewer. It holds no agent code."""
