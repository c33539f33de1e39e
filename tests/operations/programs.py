"""Starts the programs that operators run, and asks them things over HTTP."""

import base64
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from agentq.local import processes
from tests.support import forks
from tests.support.waiting import until

DESK = "tests.operations.desk"
AGENTQ = str(Path(sys.executable).with_name("agentq"))


class Program:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def until(self, condition, what):
        def holds():
            assert self.process.poll() is None, self.log.read_text()
            # A program takes seconds to start, and asking it may start another.
            return condition() or time.sleep(0.2)

        return until(holds, what)


@contextmanager
def running(command, log, environment, folder=None):
    process = forks.launch(command, environment, folder or log.parent, log)
    try:
        yield Program(process, log)
    finally:
        processes.stop(process, grace=0)
        print(f"--- {log.name}\n{log.read_text()[-4000:]}")


def fetch(url, authorization=None, body=None):
    """The status and the text, or (None, "") if nothing listens."""
    headers = {"Content-Type": "application/json"} | ({"Authorization": authorization} if authorization else {})
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except urllib.error.URLError:
        return None, ""


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def samples(text):
    """Prometheus's text as {(name, label values...): value}, with the labels in the order of their names."""
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
