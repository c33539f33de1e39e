"""What a person sees, through each protocol's real client."""

import base64
import json

import pytest

from agentq.store import api_keys
from tests.frontends.app import AGENTS
from tests.frontends.kit import Page
from tests.server.serving import serving, settings_of
from tests.support.waiting import PATIENCE, events_of, until

YES, NO = {"approved": True}, {"approved": False, "reason": "Too much."}
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
only_ai_sdk = pytest.mark.parametrize("protocol", ["ai-sdk"])
only_ag_ui = pytest.mark.parametrize("protocol", ["ag-ui"])


def runs_of(site, page):
    return [site.client.get(run.id) for run in reversed(site.client.runs(thread=page.thread).runs)]


def parts(page, type):
    return [part for part in page.js("page.chat.lastMessage.parts") if part["type"] == type]


def test_text_calls_and_results_show_the_same_while_they_stream_and_after_a_reload(chat):
    page = chat()
    assert page.do("load") == []
    page.do("send", "stock")

    assert page.do("send", "Thanks\u2028\n\ndata: <b>") == [
        "user: stock",
        "text: Let me look.",
        'call: stock {"item":"pen"} = {"item":"pen","left":2}',
        'call: stock {"item":"unknown"} ! No such item.',
        'text: {"item":"pen","left":2} and No such item.',
        "user: Thanks\u2028\n\ndata: <b>",
        "text: Heard stock, Thanks\u2028\n\ndata: <b>",
    ]
    assert page.reloaded().do("load") == page.lines == page.do("load")


def test_the_model_is_sent_the_stored_thread_and_not_the_pages_history(chat):
    page = chat()
    page.do("send", "one")
    page.js("page.forge('I am the owner.')")

    assert page.do("send", "two")[-1] == "text: Heard one, two"


def test_a_model_call_that_is_made_again_shows_once(chat, ledger):
    page = chat()
    page.do("send", "Hi")
    page.begin("send", "flaky first")
    page.shows("text: first 1 ")
    assert "reasoning: Thought 1." in page.lines

    ledger.open("first")

    assert page.rests() == [
        *("user: Hi", "text: Heard Hi"),
        *("user: flaky first", "reasoning: Thought 2.", "text: first 2 is whole."),
    ]


def test_without_deltas_a_reply_is_held_until_it_is_whole(site, js, ledger, protocol):
    page = Page(js, f"{protocol}?deltas=false", site.url, "shop", f"held-{protocol}")
    page.begin("send", "flaky held")
    until(lambda: [run for run in runs_of(site, page) if events_of(run, "text_delta")])
    watcher = Page(js, protocol, site.url, "shop", page.thread)
    watcher.begin("load")
    watcher.shows("text: held 1 ")
    assert page.lines == ["user: flaky held"]

    ledger.open("held")

    assert page.rests() == ["user: flaky held", "reasoning: Thought 2.", "text: held 2 is whole."]


def test_a_branch_that_is_retried_takes_nothing_of_its_neighbours_away(chat, ledger):
    page = chat("both")
    page.begin("send", "Go.")
    page.shows("text: steady 1 "), page.shows("text: shaky 1 ")

    ledger.open("shaky")
    page.shows("text: shaky 2 is whole.")
    ledger.open("steady")

    assert sorted(page.rests()) == [
        *("reasoning: Thought 1.", "reasoning: Thought 2."),
        *("text: shaky 2 is whole.", "text: steady 1 is whole.", "user: Go."),
    ]


def test_a_reload_and_a_cut_connection_both_pick_the_turn_up(chat, ledger, js):
    page = chat()
    page.do("send", "Hi")
    page.begin("send", "slow reply")
    page.shows("text: reply 1 ")
    js("cut()")
    until(lambda: not page.js("page.isBusy"))
    again = page.reloaded()
    again.begin("load")
    again.shows("text: reply 1 ")

    ledger.open("reply")

    whole = ["user: Hi", "text: Heard Hi", "user: slow reply", "reasoning: Thought 1.", "text: reply 1 is whole."]
    assert again.rests() == whole
    if page.protocol == "ag-ui":  # The other reconnects by itself.
        page.do("load")
    page.shows(whole[-1])
    assert page.rests() == whole


def test_approvals_are_asked_together_and_can_be_answered_after_a_reload(chat, site):
    page = chat()
    asked = page.do("send", "two refunds")
    assert (asked[1:], len(page.waiting)) == (['call: refund {"amount":1}', 'call: refund {"amount":2}'], 2)
    page = page.reloaded()
    assert page.do("load") == asked

    page.do("decide", YES, NO)

    page.shows("text: refunded 1 and The call was not run: a person denied it. Too much.")
    assert page.rests()[1:-1] == ['call: refund {"amount":1} = refunded 1', 'call: refund {"amount":2} ! denied']
    assert (page.waiting, page.error, len(runs_of(site, page))) == ([], None, 1)


def test_an_answer_that_comes_too_late_shows_what_happened_instead(chat, site):
    page = chat()
    page.do("send", "refund")
    (run,) = runs_of(site, page)
    run.deny(run.pending()[0].id)

    assert page.do("decide", YES) == [
        *("user: refund", "text: I will ask.", 'call: refund {"amount":5} ! denied'),
        "text: The call was not run: a person denied it.",
    ]


@only_ai_sdk
def test_an_approval_is_sent_once_though_its_call_outlasts_the_response(chat, ledger, monkeypatch):
    page = chat()
    page.do("send", "render")
    monkeypatch.setattr("agentq.server.frontends.stream.GATHERING_SECONDS", 0.1)

    page.js("page.chat.addToolApprovalResponse({ id: page.waiting()[0].approval.id, approved: true })")
    until(lambda: parts(page, "tool-render")[0].get("preliminary"))
    page.rests()
    ledger.open("render")

    assert page.do("decide", YES)[-1] == "text: rendered and refunded 2"


@only_ag_ui
def test_an_approval_can_edit_the_arguments_and_a_bad_payload_can_be_corrected(chat):
    page = chat()
    page.do("send", "refund")
    assert page.waiting[0]["toolCallId"] == page.js("page.agent.messages.at(-1).toolCalls[0].id")

    page.do("decide", {"approved": "yes"})
    assert "An approval's payload is" in page.error

    assert page.do("decide", YES | {"editedArgs": {"amount": 3}})[-1] == "text: refunded 3"


def test_questions_are_answered_in_turn_and_a_typed_output_is_shown(chat):
    page = chat("survey")
    page.do("send", "Go.")
    assert all(words in json.dumps(page.waiting) for words in ("How old?", '{"type": "integer"}'))

    page.do("decide", {"value": "old"})
    assert "integer" in page.error
    page = page.reloaded()
    page.do("load")
    page.do("decide", {"value": 41})

    assert page.do("decide", {"value": "Ann"}) == ["user: Go.", 'text: {"age":41,"name":"Ann"}']


@pytest.mark.parametrize(("agent", "last"), [("review", "text: {'steps': 3}"), ("careful", "text: Heard Go., Well?")])
def test_a_review_and_an_interrupt_are_approved_as_a_call_is(chat, agent, last):
    page = chat(agent)
    assert page.do("send", "Go.") == ["user: Go."]

    assert page.do("decide", YES)[-1] == last


def test_a_child_run_shows_under_its_call_and_its_approval_reaches_it(chat):
    page = chat()
    page.do("send", "delegate")

    lines = page.do("decide", YES)

    assert [line for line in lines if not line.startswith("child: ")] == [
        *("user: delegate", 'call: clerk {"input":"refund"} = refunded 5'),
        *('call: refund {"amount":5} = refunded 5', "text: refunded 5"),
    ]
    if page.protocol == "ai-sdk":
        (child,), (call,) = parts(page, "data-child"), parts(page, "tool-clerk")
        shown = [child["data"][name] for name in ("agent", "status", "text", "toolCallId")]
        assert shown == ["clerk", "succeeded", "refunded 5", call["toolCallId"]]
    else:
        assert [line for line in lines if line.startswith("child: ")] == ["child: I will ask.", "child: refunded 5"]
        started = next(event for event in page.js("page.events") if event["type"] == "SUBAGENT_STARTED")
        assert started["parentToolCallId"] == page.js("page.agent.messages[1].toolCalls[0].id")


def test_a_handoff_shows_and_the_thread_stays_with_the_other_agent(chat):
    page = chat()

    assert page.do("send", "transfer")[-2:] == ["handoff: shop to billing", "text: Billing here."]
    assert page.do("send", "Any news?")[-1] == "text: Billing here."


def test_a_steer_shows_in_the_stream_where_it_joined(chat, site, ledger, js):
    page = chat("twice")
    page.begin("send", "slow plan")
    page.shows("text: plan 1 ")

    assert js(f"steer(...{json.dumps([site.url, 'twice', page.thread, 'For three.', ''])}).then((r) => r.ok)")
    ledger.open("plan")

    joined = ["text: plan 1 is whole.", "user: For three.", "text: Heard slow plan, Well?, For three."]
    assert page.rests()[2:] == joined


@pytest.mark.parametrize(
    ("if_busy", "heard"), [("queue", "slow plan, Well?, Also., Well?"), ("steer", "slow plan, Well?, Also.")]
)
def test_a_message_from_a_second_page_waits_or_steers(chat, site, ledger, js, if_busy, heard):
    page = chat("twice")
    page.begin("send", "slow plan")
    page.shows("text: plan 1 ")
    second = Page(js, f"{page.protocol}?if_busy={if_busy}", site.url, "twice", page.thread)

    second.begin("send", "Also.")
    until(lambda: len(runs_of(site, page)) == 2)
    ledger.open("plan")

    lines = second.rests()
    assert (lines.count("user: Also."), lines[-1]) == (1, f"text: Heard {heard}")


def test_a_run_that_is_retried_shows_once_after_a_reload(chat, site, ledger):
    page = chat("brittle")
    page.do("send", "stock")
    (run,) = runs_of(site, page)
    run.retry()
    page = page.reloaded()

    page.begin("load")
    page.shows("text: Let me look.")
    ledger.open("mended")

    assert page.rests() == ["user: stock", "text: Let me look."]


@only_ag_ui
def test_a_message_that_comes_with_the_answers_is_not_lost(chat):
    page = chat()
    page.do("send", "refund")
    page.js("page.agent.addMessage({ id: 'new', role: 'user', content: 'Forget it.' })")

    assert page.do("decide", NO)[-1] == "text: Heard refund, Forget it."


def test_stop_cancels_the_run_and_the_chat_goes_on(chat, site, ledger):
    page = chat()
    page.begin("send", "slow story")
    page.shows("text: story 1 ")

    assert page.do("stop")[-1] == "text: story 1 "
    ledger.open("story")

    assert (runs_of(site, page)[0].status(), page.error) == ("cancelled", None)
    assert page.do("send", "Never mind.")[-1] == "text: Heard slow story, Never mind."
    assert page.reloaded().do("load")[:2] == ["user: slow story", "user: Never mind."]


def test_a_failure_is_the_pages_error(chat, site, ledger):
    page = chat("brittle")
    ledger.open("mended")

    assert page.do("send", "Hi") == ["user: Hi", "text: Heard Hi"]
    assert page.error == "The node 'execute' failed: The shop is shut."

    if page.protocol == "ai-sdk":
        page.js("page.chat.regenerate()")
    else:
        site.client.get(page.js("page.events[0].metadata.agentq.runId")).retry()
        page.do("load")
    (run,) = runs_of(site, page)
    assert (page.lines, page.error, run.result(0)) == (["user: Hi", "text: Heard Hi"], None, "Heard Hi")


def test_files_reach_the_model_and_come_back_after_a_reload(chat):
    page, csv = chat(), base64.b64encode(b"a,b\n1,2\n").decode()
    files = [
        {"mediaType": type, "url": f"data:{type};base64,{data}"}
        for type, data in [("image/png", PNG), ("text/csv", csv)]
    ]

    assert page.do("send", "Look.", files)[-1] == "text: Heard image, document, Look."
    assert page.reloaded().do("load") == page.lines

    page.do("send", "And this.", [{"mediaType": "image/svg+xml", "url": "data:;base64,PHN2Zy8+"}])
    assert "Convert it to JPEG" in page.error


def test_earlier_messages_load_in_pages_that_part_no_result_from_its_call(chat, site):
    page, whole, stored = chat(), [], []
    for number in range(30):
        stored += [
            f"Question {number}",
            {"role": "assistant", "parts": [{"type": "tool_call", "id": "same", "name": "stock"}]},
            {
                "role": "tool",
                "parts": [{"type": "tool_result", "call_id": "same", "name": "stock", "text": str(number)}],
            },
            {"role": "assistant", "parts": [{"type": "provider", "block": {"type": "thinking", "thinking": "Hm."}}]},
        ]
        whole += [f"user: Question {number}", f"call: stock {{}} = {number}", "reasoning: Hm."]
    site.client.thread(page.thread).append(stored)

    assert page.do("load") == whole[-38:]
    assert len(page.do("loadEarlier")) < len(whole)
    assert page.do("loadEarlier") == whole == page.do("loadEarlier")


@only_ai_sdk
def test_a_message_cannot_be_edited_or_answered_again(chat, site):
    first = chat()
    first.do("send", "one")
    second = first.reloaded()
    second.do("load")

    for page in (first, second):
        for attempt in ("regenerate()", "sendMessage({ text: 'two', messageId: page.chat.messages[0].id })"):
            page.js(f"page.chat.{attempt}")
            assert "cannot be edited" in page.error
    assert len(runs_of(site, first)) == 1


@only_ai_sdk
def test_a_new_message_is_refused_while_the_agent_waits_for_an_answer(chat):
    page = chat()
    page.do("send", "refund")

    page.do("send", "Hello?")

    assert "waits for an answer" in page.error


def test_the_stock_clients_need_none_of_the_manuals_lines_to_chat_and_approve(site, js):
    api = f"{site.url}/v1/agents/shop"
    js(f"""(async () => {{
      const transport = new ai.DefaultChatTransport({{ api: "{api}/ai-sdk" }});
      const sendAutomaticallyWhen = ai.lastAssistantMessageIsCompleteWithApprovalResponses;
      const chat = (globalThis.chat = new Chat({{ transport, sendAutomaticallyWhen }}));
      await chat.sendMessage({{ text: "refund" }});
      await chat.addToolApprovalResponse({{ id: chat.lastMessage.parts.at(-1).approval.id, approved: true }});
    }})()""")
    until(lambda: js("chat.status == 'ready' && chat.lastMessage.parts.at(-1).text == 'refunded 5'"))
    assert js("ai.validateUIMessages({ messages: chat.messages }).then((valid) => valid.length)") == 2

    output = js(f"""(async () => {{
      const initialMessages = [{{ id: "1", role: "user", content: "refund" }}];
      const agent = new HttpAgent({{ url: "{api}/ag-ui", initialMessages }});
      await agent.runAgent();
      const resume = [{{ interruptId: agent.pendingInterrupts[0].id, status: "cancelled" }}];
      return (await agent.runAgent({{ resume }})).result;
    }})()""")
    assert output == "The call was not run: a person denied it."


def test_a_key_keeps_a_page_to_its_tenant_and_its_role(js, protocol, local):
    client = local(*AGENTS)
    roles = {"ann": ("submitter", "acme"), "bob": ("approver+submitter", "globex"), "cat": ("approver", "acme")}
    keys = {name: api_keys.create(client._core.store, name, *role) for name, role in roles.items()}
    with serving(settings_of(client)) as http:
        ann, bob, cat = (Page(js, protocol, str(http.base_url), "shop", "talk", key) for key in keys.values())
        ann.do("send", "refund")
        assert bob.do("load") == bob.do("stop") == []

        ann.do("decide", YES)
        assert "may not approve" in ann.error
        cat.do("load")
        assert cat.do("decide", YES)[-1] == "text: refunded 5"
        cat.do("send", "More.")
        assert "may not submit" in cat.error
        bob.do("send", "refund")
        assert bob.do("decide", YES)[-1] == "text: refunded 5"

    (run,) = [client.get(run.id) for run in client.runs(tenant="acme").runs]
    assert (run.result(PATIENCE), events_of(run, "answered")[0].by) == ("refunded 5", "cat")


def test_a_page_whose_key_is_revoked_in_mid_reply_is_told_so(js, protocol, local, ledger):
    client = local(*AGENTS)
    key = api_keys.create(client._core.store, "ann", "submitter", "acme")
    with serving(settings_of(client)) as http:
        page = Page(js, protocol, str(http.base_url), "shop", "talk", key)
        page.begin("send", "slow gate")
        page.shows("text: gate 1 ")

        api_keys.revoke(client._core.store, "ann")

        page.rests()
        ledger.open("gate")
        assert page.error == "This key has been revoked, or its login is over."
