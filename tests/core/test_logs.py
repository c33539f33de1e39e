import io
import json
import logging
import sys

import pytest

from agentq.core import logs, telemetry
from agentq.settings import Settings

PASSWORD = 'pass"w\u00f6rd'


@pytest.fixture
def written(monkeypatch):
    """What is written when an error whose cause quotes secrets is logged inside a step."""

    def write(as_json=False):
        stream = io.StringIO()
        with monkeypatch.context() as patched:
            patched.setattr(logging.getLogger(), "handlers", [logging.StreamHandler(stream)])
            for _ in range(2):
                logs.set_up(Settings(redis_url="redis://:pass%22w%C3%B6rd@host").redact, as_json)
            error = RuntimeError("The model wrote \x1b[2J.")
            error.__cause__ = OSError(f"{PASSWORD} and not-a-real-key were refused")
            with logs.log_context("r1", "4.2"):
                logging.getLogger("shop").error("100%% of %s\r", PASSWORD, exc_info=error)
            logging.getLogger("shop").error("Outside.")
        return stream.getvalue()

    return write


def test_plain_logs_hide_secrets_and_terminal_controls_in_messages_and_tracebacks(written):
    lines = written().splitlines()

    assert lines[:2] == [r"[run r1 step 4.2] 100% of ***\r", "OSError: *** and *** were refused"]
    assert lines[-2:] == [r"RuntimeError: The model wrote \x1b[2J.", "Outside."]


def test_json_logs_are_one_object_a_line_with_no_secret(written):
    inside, outside = map(json.loads, written(as_json=True).splitlines())

    assert (inside["run"], inside["step"], inside["message"]) == ("r1", "4.2", "100% of ***\r")
    assert inside["exception"].startswith("OSError: *** and *** were refused\n")
    assert outside.keys() == {"time", "level", "logger", "message"}


@pytest.mark.parametrize(
    ("variables", "missing"),
    [
        ({"OTEL_TRACES_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}, "opentelemetry.sdk.resources"),
    ],
)
def test_a_worker_that_cannot_export_traces_says_so_and_starts(monkeypatch, caplog, variables, missing):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    if missing:
        monkeypatch.setitem(sys.modules, missing, None)

    telemetry.set_up()

    assert "Install agentq's `otel` extra" in caplog.text
    assert not telemetry.is_tracing()
