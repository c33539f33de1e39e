"""A person finds out why a run stands still, and gets it going."""

import threading
from contextlib import contextmanager

from playwright.sync_api import expect

from agentq import Agent, Context, Graph
from agentq.strategies import model_planner
from agentq.testing import ScriptedModel
from tests.browser.office import Office
from tests.engine.test_rewording import code  # noqa: F401
from tests.server.serving import serving, settings_of
from tests.support.runs import release
from tests.support.waiting import PATIENCE, until


@contextmanager
def office_of(client, page):
    with serving(settings_of(client)) as http:
        yield Office(client, str(http.base_url).rstrip("/"), page)
        page.goto("about:blank")


def test_a_plan_is_sent_back_with_a_reason_then_edited_and_approved(local, page):
    def plan(*steps):
        return {"goal": "Tidy the warehouse", "steps": list(steps)}

    model = ScriptedModel(plan("Drop the old table."), plan("Copy the old table."), "Moved.", "Done.")
    with office_of(local(Agent("planner", strategy=model_planner(review=True), model=model)), page) as office:
        office.open("planner", "Tidy up.")
        review = page.locator(".pending")
        expect(review).to_contain_text("The plan needs approval")
        review.get_by_label("Reason").fill("Lose nothing.")
        office.button("Deny").click()

        expect(review.locator("pre")).to_contain_text("Copy the old table.")
        assert "Lose nothing." in model.requests[1].messages[-1].text
        review.get_by_text("Edit the plan").click()
        editor = review.get_by_label("Arguments as JSON")
        shown = editor.input_value()
        editor.fill('{"plan": {"goal": "Tidy", "steps": 3}}')
        office.button("Approve").click()
        expect(review.get_by_role("alert")).to_contain_text("plan.steps")
        editor.fill(shown.replace("Copy", "Move"))
        office.button("Approve").click()

        expect(page.locator("#output")).to_be_visible()
        assert "Move the old table." in model.requests[2].messages[-1].text
        expect(page.locator("#controls li")).to_contain_text(["the viewer denied plan", "the viewer approved plan"])


def test_a_held_node_is_restarted_only_once_that_is_confirmed(local, code, page):  # noqa: F811
    def work(ctx: Context, text: str) -> str:
        made = ctx.once(code["version"], lambda: code["version"])
        return made if made == "new" else ctx.ask("Go on?")

    def confirm(ctx: Context, made: str) -> str:
        return ctx.ask(f"Is {made} right?")

    graph = Graph("g", input=str, output=str)
    graph.start.to(first := graph.node(work))
    first.to(second := graph.node(confirm))
    second.to(graph.finish)
    with office_of(local(Agent("a", strategy=graph)), page) as office:
        run, restart = office.open("a", ""), office.button("Start work again on the new code")
        code["version"] = "new"
        release(run)
        expect(page.locator("#held")).to_contain_text("held for code that fits")

        with page.expect_event("dialog") as asked:
            page.once("dialog", lambda dialog: dialog.dismiss())
            restart.click()
        assert ("will be repeated" in asked.value.message, run.info().held) == (True, ["work"])
        page.once("dialog", lambda dialog: dialog.accept())
        restart.click()

        expect(page.locator(".pending")).to_contain_text("Is new right?")
        expect(page.locator("#graph .node.waiting")).to_have_attribute("data-node", "confirm")
        expect(page.locator("#controls li").last).to_contain_text("the viewer restarted the node work")


def test_a_run_behind_a_flood_says_whose_flood_it_is(local, page):
    gate = threading.Event()

    def slow(text: str) -> bool:
        return gate.wait(PATIENCE)

    with office_of(client := local(Agent("slow", strategy=slow)), page) as office:
        try:
            *_, own = [client.submit("slow", "", tenant="acme") for _ in range(100)]
            until(lambda: len(client.runs(status="running").runs) >= client._core.settings.concurrency)
            office.go(f"/runs/{own.id}")
            expect(page.locator("#waits")).to_contain_text("its tenant's earlier steps go first")
            office.go(f"/runs/{client.submit('slow', '', tenant='globex').id}")
            expect(page.locator("#waits")).to_contain_text("are busy")
        finally:
            gate.set()
        expect(page.locator("#output")).to_be_visible()
        expect(page.locator("#waits")).to_have_count(0)
