"""A run's files. Their names are in Redis (`store/files.py`), and their bytes at `files_url` (`blobs.py`)."""
