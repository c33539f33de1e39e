import threading
from itertools import islice

from agentq import Agent
from agentq.errors import ModelError
from agentq.llm.messages import Message, Reply
from tests.server.agents import ended, pending, problem, submit
from tests.server.serving import messages
from tests.support.waiting import PATIENCE


def test_a_reader_that_keeps_dropping_its_connection_misses_and_repeats_nothing(http):
    run, read, connections = submit(http, "clerk"), [], 0

    while True:
        with http.stream("GET", f"{run}/events", headers={"Last-Event-ID": read[-1]["id"]} if read else {}) as stream:
            if stream.status_code == 204:
                break
            connections += 1
            for message in islice(messages(stream.iter_lines()), 2):
                read.append(message)
                if message["event"] == "asked":
                    break
        # The run goes on while nobody is connected.
        if read[-1]["event"] == "asked":
            http.post(f"{run}/approve", json={"id": read[-1]["data"]["id"]})

    events = http.get(f"{run}/export").json()["events"]
    assert read == [{"id": event["cursor"], "event": event["type"], "data": event} for event in events]
    assert (connections > 5, read[-1]["event"]) == (True, "run_ended")


def test_the_header_overrides_the_cursor_in_the_address_and_a_bad_one_is_refused(http):
    run = submit(http, "clerk")
    pending(http, run)

    def cursors(headers=None, **query):
        response = http.get(f"{run}/events", params={"follow": False, **query}, headers=headers)
        return [message["id"] for message in messages(response.iter_lines())]

    every = cursors()
    assert cursors(after=every[1]) == every[2:]
    assert cursors({"Last-Event-ID": every[3]}, after=every[1]) == every[4:]
    problem(http.get(f"{run}/events", headers={"Last-Event-ID": "yesterday"}), 422)


def test_a_models_text_cannot_forge_a_message(http):
    text = "one\n\nevent: end\r\ndata: {}\u2028\x85id: 9\n\n"
    run = submit(http, "echo", text)
    ended(http, run)

    assert [(message["event"], message["data"]) for message in messages(http.get(f"{run}/text").iter_lines())] == [
        ("replace", {"text": ""}),
        ("append", {"text": text}),
        ("end", {"status": "succeeded", "error": None}),
    ]


def test_the_reply_arrives_as_it_is_written_and_a_discarded_attempt_is_taken_back(serve):
    seen = threading.Event()

    class Stumbling:
        name = "stumbling"

        def complete(self, request, stream):
            if not seen.is_set():
                stream.text("Wrong")
                seen.wait(PATIENCE)
                raise ModelError("The stream broke.", transient=True, retry_after=0.01)
            stream.text("Right.")
            return Reply(message=Message.assistant("Right."))

    http, shown = serve(Agent("chat", model=Stumbling())), []
    with http.stream("GET", f"{submit(http, 'chat')}/text") as stream:
        for message in messages(stream.iter_lines()):
            if message["event"] != "end":
                shown.append((shown[-1] if message["event"] == "append" else "") + message["data"]["text"])
            if shown[-1] == "Wrong":
                seen.set()

    assert shown == ["", "Wrong", "", "Right."]
