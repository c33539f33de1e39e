"""Writes a dump of an archive in today's schema, with what its runs read as. Never write over an old one.

python -m tests.compat.make_archive
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from agentq import Agent, App, Context, RunFailed
from agentq.archive.tables import VERSION
from agentq.testing import ScriptedModel, call
from tests.archive.kit import PRICES, settle
from tests.support.isolation import ROOT
from tests.support.runs import echoing, has_results, last_results

HERE = Path(__file__).parent


def agents():
    def flaky(ctx: Context, text: str) -> str:
        if not ctx.secrets.get("again"):
            raise RunFailed("Not yet.", "flaky")
        return text

    model = ScriptedModel(default=call("echo", input="x" * 600)).when(has_results, last_results)
    return Agent("boss", tools=[echoing().as_tool()], model=model), Agent("flaky", strategy=flaky)


def _placeless(text):
    """A traceback names the files of this checkout."""
    return text.replace(str(ROOT), "/app")


def main():
    with tempfile.TemporaryDirectory() as folder:
        with App(*agents(), archive_url=f"sqlite:///{folder}/archive", prices=PRICES).local() as client:
            client.submit("boss", "Go.", tenant="acme", thread="t", metadata={"order": "17"}).result(60)
            list(client.submit_many("flaky", ["a"], tenant="acme").results(60))
            settle(client)
            expected = {
                "namespace": client._core.settings.namespace,
                "exports": [client.get(run.id).export() for run in client.runs().runs],
                "usage": [row.model_dump(mode="json") for row in client.usage(by="agent")],
            }
        with (
            closing(sqlite3.connect(f"{folder}/archive")) as database,
            (HERE / f"archive-{VERSION}.sql").open("x") as file,
        ):
            file.writelines(f"{_placeless(statement)}\n" for statement in database.iterdump())
    (HERE / f"archive-{VERSION}.json").write_text(_placeless(json.dumps(expected, indent=1)) + "\n")


if __name__ == "__main__":
    main()
