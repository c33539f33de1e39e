import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from agentq import Agent, Context
from agentq.core import network
from agentq.llm.messages import Message, Reply
from agentq.operations import flower
from agentq.testing import ScriptedModel, call
from tests.browser.support_desk import HOSTILE
from tests.server.agents import agents, refund
from tests.server.serving import TOKEN, listening, serving, settings_of
from tests.support.waiting import PATIENCE, until


def address(http, run):
    return str(http.base_url.join(f"/runs/{run.id}"))


def test_an_operator_signs_in_watches_a_live_run_approves_a_call_and_finds_its_tasks_in_flower(page, fleet):
    port = network.free_port()
    settings = settings_of(fleet.client, api_token=TOKEN, flower_url=f"http://127.0.0.1:{port}")
    command = flower.command("127.0.0.1", port)
    with listening(command, port, fleet.folder, fleet.environment), serving(settings) as http:
        fleet.configure(lease_seconds=10)  # On a busy machine, a short lease would add a takeover to the picture.
        # Two slots each, so that three calls at once need both workers.
        fleet.start("tests.browser.support_desk", "-c", "2", count=2)
        until(lambda: len(http.get(f"{settings.flower_url}/workers?json=1").json()["data"]) == 2, "Flower listening")
        run = fleet.client.submit("support", "My order is late, and my profile is hostile.")

        page.goto(address(http, run))
        page.get_by_label("token").fill(TOKEN)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator(".span.tool.is-open")).to_have_count(3)
        expect(page.locator(".lane:has(.tool) h3")).to_have_text(["w1@test", "w2@test"])
        expect(page.locator('[data-node="resolve/execute"]')).to_contain_class("running")

        fleet.ledger.open("look-ups")
        expect(page.locator("#status")).to_have_text("waiting")
        expect(page.locator(".span.is-failed")).to_contain_text("the carrier timed out")
        expect(page.locator(".span:has(.again) .name > *")).to_have_text(["carrier", "2/3", "attempt 2"])
        expect(page.get_by_text(HOSTILE)).to_be_visible()
        assert (page.locator("main script, main img").count(), "owned" in page.title()) == (0, False)

        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#output")).to_contain_text("Refunded 49.00.")
        expect(page.locator('[data-edge="triage resolve"]')).to_contain_class("taken")
        expect(page.locator('[data-edge="triage faq"]')).not_to_contain_class("taken")
        assert fleet.ledger.count("refund") == 1

        fleet.client.submit("support", "When are you open?").result(PATIENCE)
        page.get_by_role("link", name="Tasks in Flower").click()
        expect(page.locator("#tasks-table")).to_contain_text("tool.refund")
        expect(page.locator("#tasks-table")).not_to_contain_text("support.faq")
        page.go_back()
        page.locator("#timeline").get_by_role("link", name="refund").first.click()
        expect(page.locator("#tasks-table tbody tr")).to_contain_text(
            ["tool.refund"] * 2
        )  # Before its wait, and after.
        expect(page.locator("#tasks-table")).not_to_contain_text("support.")
        page.goto(f"{address(http, run)}/steps")
        links = page.get_by_role("link", name=re.compile("Step .* in Flower"))
        expect(links).to_have_count(len(run.steps()))
        links.first.click()
        expect(page.locator("#tasks-table tbody tr")).to_have_text([re.compile("support.triage")])
        page.goto(f"{address(http, run)}/steps")
        page.locator(".steps li", has_text="resolve/execute").first.get_by_role("link", name="in Flower").click()
        expect(page.locator("#tasks-table tbody tr")).to_have_text([re.compile(r"tool\.(order|carrier|notes)")] * 4)
        page.goto(address(http, run))
        page.get_by_role("link", name="w1@test").click()
        expect(page.get_by_role("heading", name="w1@test")).to_be_visible()


def test_a_half_typed_reason_keeps_its_text_its_focus_and_its_call_while_the_page_changes(page, local):
    model = ScriptedModel([call(refund, amount=1), call(refund, amount=2)], "Done.")
    client = local(Agent("clerk", tools=[refund], model=model))
    run = client.submit("clerk", "Go.")
    first, _ = until(lambda: len(items := run.pending()) == 2 and items)
    with serving(settings_of(client)) as http:
        page.goto(address(http, run))
        page.get_by_label("Reason").last.fill("Too ")

        run.approve(first.id)
        expect(page.get_by_label("Reason")).to_have_count(1)
        page.keyboard.type("much.\n")

        expect(page.locator("#status")).to_have_text("succeeded")
    results = [result.text for message in run.history() for result in message.tool_results]
    assert results == ["refunded 1", "The call was not run: a person denied it. Too much."]


def test_questions_are_answered_text_shows_as_it_is_written_and_a_cancel_asks_first(page, local):
    released = threading.Event()

    class Slow:
        name = "slow"

        def complete(self, request, stream):
            stream.text(f"Dear {request.messages[-1].text}")
            released.wait(PATIENCE)
            return Reply(message=Message.assistant("Unseen."))

    def letter(ctx: Context, text: str) -> str:
        return ctx.llm.call(f"{ctx.ask('To whom?')} {ctx.ask('Formal?', answer=bool)}").text

    client = local(Agent("letter", strategy=letter, model=Slow()))
    run = client.submit("letter", "Go.")
    with serving(settings_of(client)) as http:
        page.goto(str(http.base_url))
        page.get_by_role("link", name=run.id[:12]).click()
        page.get_by_label("Answer").fill("reader")
        page.get_by_role("button", name="Answer").click()
        page.get_by_role("button", name="No", exact=True).click()
        expect(page.locator("#streaming")).to_contain_text("Dear reader False")

        page.get_by_role("button", name="Cancel run").click()  # Playwright dismisses the question.
        assert run.status() == "running"
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Cancel run").click()

        expect(page.locator("#status")).to_have_text("cancelled")
        expect(page.locator("#streaming")).to_contain_text("cut short")
        released.set()
        page.goto(str(http.base_url))
    expect(page.get_by_role("status")).to_contain_text("not up to date")


def test_a_form_on_another_site_cannot_approve_a_call_for_someone_who_is_signed_in(page, local):
    client = local(*agents())
    run = client.submit("clerk", "Go.")
    (item,) = until(run.pending)

    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self):
            form = f'<form method=post action="{address(http, run)}/approve"><button name=id value="{item.id}">Win'
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{form}".encode())

    # Another port of the same host gets the cookie sent along, whatever its SameSite says.
    other = ThreadingHTTPServer(("127.0.0.1", 0), OtherSite)
    with other, serving(settings_of(client, api_token=TOKEN)) as http:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(address(http, run))
        page.get_by_label("token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("#status")).to_have_text("waiting")

        page.goto(f"http://127.0.0.1:{other.server_port}/")
        page.get_by_role("button", name="Win").click()

        expect(page.get_by_role("heading", name="Forbidden")).to_be_visible()
        other.shutdown()
    assert run.pending() == [item]
