"""Lets code in worker processes say what it did, and wait for a test's word. It uses files, so it needs no Redis."""

import json
import os
import time
from pathlib import Path


class Ledger:
    def __init__(self, folder=None):
        self._folder = folder

    @property
    def folder(self):
        return Path(self._folder or os.environ["TEST_LEDGER"])

    def note(self, name, **details):
        """Gives how many times `name` has now been noted."""
        with (self.folder / "ledger.jsonl").open("a") as file:
            file.write(json.dumps({"name": name, "pid": os.getpid(), **details}) + "\n")
        return self.count(name)

    def entries(self, name=None):
        path = self.folder / "ledger.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [entry for entry in map(json.loads, lines) if name in (None, entry["name"])]

    def count(self, name):
        return len(self.entries(name))

    def open(self, gate):
        (self.folder / f"{gate}.gate").touch()

    def wait_at(self, gate):
        while not (self.folder / f"{gate}.gate").exists():
            time.sleep(0.05)


ledger = Ledger()
"""For code in a worker. A test has `fleet.ledger`."""
