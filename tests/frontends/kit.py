"""Drives the protocols' real npm clients, with the lines that the manual gives a page."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.programs import needs
from tests.support.waiting import until

HERE = Path(__file__).parent
PROTOCOLS = ["ai-sdk", "ag-ui"]


def project(folder):
    """Fills a folder with the manual's modules, the tests' own, and the installed packages."""
    needs("node")
    if not (HERE / "node_modules").is_dir():
        missing = "The npm clients are not installed. Run `npm install` in tests/frontends, as .ci/run does."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(missing)
    (manual,) = (HERE.parents[1] / "docs").rglob("frontends.md")
    for name, source in re.findall(r"```js\n// (\S+)\.js\n(.*?)```", manual.read_text(), re.DOTALL):
        (folder / f"{name}.mjs").write_text(source)
    for module in HERE.glob("*.mjs"):
        shutil.copy(module, folder)
    (folder / "node_modules").symlink_to(HERE / "node_modules")
    return folder


@contextmanager
def node(folder):
    """Gives a function that evaluates an expression in pages.mjs. The process ends when its input closes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["node", "pages.mjs"], cwd=project(folder), text=True, **pipes) as process:

        def evaluate(expression):
            print(json.dumps(expression), file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
            assert "error" not in answer, answer["error"]
            return answer["value"]

        try:
            yield evaluate
        finally:
            process.kill()


class Page:
    def __init__(self, js, protocol, server, agent, thread, key="none"):
        self._js, self._where = js, (protocol, server, agent, thread, key)
        self.protocol, self.thread = protocol, thread
        self.api = f"{server}/v1/agents/{agent}/{protocol}"
        self._number = js(f"open(...{json.dumps([protocol, self.api, thread, key])})")

    def js(self, expression):
        """An expression about `page`."""
        return self._js(f"(async (page) => ({expression}))(pages[{self._number}])")

    def begin(self, method, *arguments):
        self.js(f"void page.{method}(...{json.dumps(arguments)})")

    def do(self, method, *arguments):
        """Gives the page's lines once it has come to rest."""
        self.js(f"page.{method}(...{json.dumps(arguments)}).then(() => new Promise((go) => setTimeout(go)))")
        return self.rests()

    def rests(self):
        until(lambda: not self.js("page.isBusy"), "the end of the response")
        return self.lines

    def shows(self, line):
        until(lambda: line in self.lines, f"the page showing {line!r}")

    def reloaded(self):
        return Page(self._js, *self._where)

    @property
    def lines(self):
        return self.js("page.lines()")

    @property
    def waiting(self):
        return self.js("page.waiting()")

    @property
    def error(self):
        return self.js("page.error")
