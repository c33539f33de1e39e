"""A private Redis and workers, for scripts, tests and development."""
