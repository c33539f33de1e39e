"""Runs the command as a process of its own, where that is what a test is about."""

import os
import pty
import select
import subprocess
import sys
import termios
import uuid
from contextlib import suppress
from pathlib import Path

from tests.support import forks
from tests.support.waiting import PATIENCE, until


class Command:
    """With `terminal`, its stdin and stderr are a pseudo-terminal. Its stdout is always a file."""

    def __init__(self, folder, *words, terminal=False, program=(sys.executable, "-m", "agentq"), **variables):
        self._mark = uuid.uuid4().hex
        self._out, self._err = folder / f".{self._mark}.out", folder / f".{self._mark}.err"
        self._screen, self._terminal = b"", None
        self.temporary = folder / f".{self._mark}.tmp"
        self.temporary.mkdir()
        own = {"TEST_LEDGER": str(folder), "TEST_MARK": self._mark, "TMPDIR": str(self.temporary)} | variables
        command, paths = [*program, *map(str, words)], [os.devnull, self._out, self._err]
        with self._out.open("w") as out, self._err.open("w") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            if terminal:
                self._terminal, theirs = pty.openpty()
                termios.tcsetwinsize(theirs, (40, 100))
                streams |= {"stdin": theirs, "stderr": theirs}
                paths[0] = paths[2] = os.ttyname(theirs)
            if forks.can_fork(command, own):
                self.process = forks.start(command, own, folder, paths)
            else:
                self.process = subprocess.Popen(command, cwd=folder, env=os.environ | own, **streams)
            if terminal:
                os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *unused):
        self.process.kill()
        self.process.wait()
        print(self.out, self.err, sep="\n---\n")
        if self._terminal is not None:
            os.close(self._terminal)
            self._terminal = None

    @property
    def out(self):
        return self._out.read_text()

    @property
    def err(self):
        with suppress(OSError):  # The other side has closed.
            while self._terminal is not None and select.select([self._terminal], [], [], 0)[0]:
                if not (data := os.read(self._terminal, 65536)):
                    break
                self._screen += data
        return self._screen.decode(errors="replace") or self._err.read_text()

    def expect(self, text, times=1):
        def said():
            ended = self.process.poll() is not None
            found = (self.out + self.err).count(text) >= times
            assert found or not ended, f"it ended without saying {text!r}"
            return found

        until(said, f"it saying {text!r}")

    def type(self, line):
        os.write(self._terminal, f"{line}\n".encode())

    def wait(self):
        until(lambda: self.err is not None and self.process.poll() is not None, "its end", 1.5 * PATIENCE)
        return self.process.returncode

    def processes(self):
        """The command lines, by id, of the programs that it has started and that live, with their descendants."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if self._mark.encode() in (entry / "environ").read_bytes():
                    found[int(entry.name)] = (entry / "cmdline").read_bytes().replace(b"\0", b" ").decode()
        return found

    def left_nothing(self):
        """Waits for its processes to end, and gives whether its temporary files are gone too."""
        until(lambda: not self.processes(), "its processes being gone")
        return not list(self.temporary.iterdir())
