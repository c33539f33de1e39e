"""What the runs of a dump need beside Redis, both when it is made and when it is opened."""

import json
from contextlib import ExitStack

from agentq import Client
from agentq.testing import MessagesServer, ScriptedModel, call
from tests.support.providers import ProviderServer
from tests.support.runs import has_results, last_results, serving


class Stage(ExitStack):
    def __init__(self, fleet):
        super().__init__()
        self.fleet, self.files = fleet, fleet.folder / "files"
        self.archive_url = f"sqlite:///{fleet.folder}/archive"
        self.anthropic = self.enter_context(MessagesServer(ScriptedModel(default="Claude."), hold_batches=True))
        model = ScriptedModel(default=call("guarded", name="fallback")).when(has_results, last_results)
        self.openai = self.enter_context(ProviderServer("openai", model))
        self.webhooks, self.receiver = [], self.enter_context(serving(self._receive))

        shared = {"files_url": str(self.files), "secrets_key": "k" * 44}
        fleet.configure(**shared, tool_result_characters=1000, message_batch_seconds=0.1)
        fleet.configure(webhook_hosts="127.0.0.1", webhook_secret="whsec_" + "k" * 44)
        fleet.environment |= self.anthropic.environment | {"TEST_OPENAI_URL": self.openai.url}
        url = fleet.environment["AGENTQ_REDIS_URL"]
        self.client = self.enter_context(Client(url, namespace=fleet.namespace, **shared))
        self.archive_client = self.enter_context(
            Client(url, namespace=fleet.namespace, archive_url=self.archive_url, **shared)
        )

    def start(self, **variables):
        (worker,) = self.fleet.start("tests.compat.agents_2", environment=variables)
        return worker

    def _receive(self, path, headers, body):
        event = json.loads(body)
        self.webhooks.append((event["data"]["id"], event["type"]))
        return 200, {}
