"""A control does exactly what the person saw and meant, once."""

import pytest
from playwright.sync_api import expect

from agentq import Budget
from tests.support.waiting import PATIENCE, until


def middle(button):
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def posts_of(page):
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url.rpartition("/")[2]))
    return posts


def settle(page):
    """Until every button takes clicks again, by when a click that got through has been sent."""
    expect(page.locator("button[aria-disabled]")).to_have_count(0)


def amounts(run):
    return [item.arguments["amount"] for item in run.pending()]


@pytest.mark.parametrize("path", ["/runs/{id}", "/inbox"])
@pytest.mark.parametrize("first_click", ["the person's", "someone else's"])
def test_a_button_that_has_just_landed_under_the_pointer_takes_no_click(office, page, path, first_click):
    run = office.waiting("clerk", "1 2", items=2)
    page.clock.install()
    office.go(path.format(id=run.id))
    place, posts = middle(office.button("Approve").first), posts_of(page)
    # With its clock stopped, the second click comes right after the change on a busy machine too.
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)

    page.mouse.click(*place) if first_click == "the person's" else run.approve(run.pending()[0].id)
    until(lambda: page.clock.run_for(100) or page.locator(".pending").count() == 1)
    assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).textContent", place) == "Approve"
    page.mouse.click(*place)
    page.clock.resume()
    settle(page)

    assert (amounts(run), len(posts)) == ([2], first_click == "the person's")
    page.mouse.click(*place)
    assert run.result(PATIENCE) == "refunded 1, refunded 2"


def test_approve_runs_the_arguments_that_are_in_sight_and_the_transcript_marks_edits_and_denials(office, page):
    run = office.open("clerk", "500 600 700", items=3, thread="marks")
    edited, discarded, denied = (page.locator(".pending", has_text=amount) for amount in ("500", "600", "700"))

    for notice in (edited, discarded):
        notice.get_by_text("Edit the arguments").click()
        notice.get_by_label("Arguments as JSON").fill('{"amount": 5}')
    expect(edited.locator("pre")).to_be_hidden()
    discarded.get_by_text("Discard the edit").click()
    denied.get_by_role("button", name="Deny").click()
    discarded.get_by_role("button", name="Approve").click()
    edited.get_by_role("button", name="Approve").click()

    assert run.result(PATIENCE) == "refunded 5, refunded 600, The call was not run: a person denied it."
    expect(page.locator("#status")).to_have_text("succeeded")
    expect(page.locator(".span", has_text="denied")).to_contain_class("is-stopped")
    for path in (f"/runs/{run.id}", "/threads/history?thread=marks"):
        office.go(path)
        expect(page.locator(".call .mark")).to_have_text(["edited", "denied"])
        expect(page.locator(".call :is(ins, del)")).to_have_text(['{"amount":5}', '{"amount": 500}'])
        expect(page.locator(".call.failed, .span.is-failed")).to_have_count(0)
    office.go(f"/runs/{run.id}/steps")
    expect(page.locator(".inner .badge")).to_have_text(["succeeded", "succeeded", "denied"])
    expect(page.locator(".inner .mark")).to_have_text(["edited"])


@pytest.mark.parametrize(("text", "reason"), [("", "not valid JSON"), ('{"amount": "all"}', "integer")])
def test_an_edit_that_does_not_fit_is_explained_beside_its_text(office, page, text, reason):
    run = office.open("clerk", "500")
    page.get_by_text("Edit the arguments").click()
    page.get_by_label("Arguments as JSON").fill(text)

    office.button("Approve").click()

    expect(page.locator(".pending").get_by_role("alert")).to_contain_text(reason)
    expect(page.get_by_label("Arguments as JSON")).to_have_value(text)
    assert amounts(run) == [500]


def test_an_edit_stays_with_its_call_when_someone_else_has_denied_that(office, page):
    run = office.open("clerk", "1 2", items=2)
    editors = page.get_by_label("Arguments as JSON")
    page.get_by_text("Edit the arguments").first.click()
    editors.first.fill('{"amount": 99}')

    run.deny(run.pending()[0].id)
    expect(page.locator(".pending.closed")).to_contain_text("was not sent")
    office.button("Approve").first.click()

    expect(page.locator(".pending.closed").get_by_role("alert")).to_contain_text("no longer pending")
    assert ["99" in editor.input_value() for editor in editors.all()] == [True, False]
    office.go("/batches")
    page.go_back()
    expect(editors).to_have_value('{\n  "amount": 2\n}')
    assert amounts(run) == [2]


def test_a_top_up_is_added_once_to_the_budget_in_whose_row_it_was_typed(office, page):
    run = office.open("boss", "east", budget=Budget(tokens=90_000))
    own, childs = (page.locator(".budget", has_text=f"Budget of {it}") for it in ("this run", "the child run east"))
    childs.get_by_label("More tokens").fill("7")

    with page.expect_request("**/top-up") as sent:
        childs.get_by_role("button", name="Top up").dblclick()

    expect(childs).to_contain_text("of 50,007 tokens")
    headers = {"Sec-Fetch-Site": "same-origin"}
    assert page.request.post(sent.value.url, form=sent.value.post_data_json, headers=headers).status == 409
    expect(own).to_contain_text("of 90,000 tokens")
    assert sorted(budget.tokens for budget in run.info().budgets) == [50_007, 90_000]


def test_a_batch_is_topped_up_once_and_so_are_its_items_retried(office, page):
    batch = office.client.submit_many("broken", ["a"], budget=Budget(tokens=10))
    list(batch.results(PATIENCE))
    office.go(f"/batches/{batch.id}")
    posts = posts_of(page)

    page.get_by_label("More tokens").fill("5")
    office.button("Top up").dblclick()
    expect(page.locator(".budget")).to_contain_text("of 15 tokens")
    office.button("Retry 1").dblclick()

    expect(page.locator("#toast")).to_have_text("Retried.")
    assert posts == ["top-up", "retry"]


def test_a_retry_from_a_page_that_showed_an_earlier_failure_does_nothing(office, page):
    run = office.client.submit("broken", "Go.")
    until(lambda: run.status() == "failed")
    office.go(f"/runs/{run.id}")
    page.route(page.url, lambda route: route.abort())
    run.retry()
    until(lambda: run.status() == "failed")

    office.button("Retry from this step").click()

    expect(page.locator("#error").get_by_role("alert")).to_contain_text("has been retried since")
    assert [event.type for event in run.events(follow=False)].count("run_retried") == 1
    page.unroute(page.url)
    page.reload()
    office.button("Retry from this step").click()
    expect(page.locator("#controls li")).to_have_count(2)


def test_a_double_click_on_pause_does_not_resume(office, page):
    run = office.open("clerk", "1")

    office.button("Pause").click(click_count=2, delay=300)

    expect(office.button("Resume")).to_be_enabled()
    assert run.info().paused


def test_a_date_has_a_date_field_which_keeps_what_a_validator_refused(office, page):
    run = office.open("survey", "date")
    field = page.get_by_label("Answer")

    office.button("Answer").click()
    expect(page.get_by_role("alert")).to_contain_text("is empty")
    field.press_sequentially("12/27/2026")
    office.button("Answer").click()
    expect(page.get_by_role("alert")).to_contain_text("we do not deliver at weekends")
    expect(field).to_have_value("2026-12-27")
    field.press_sequentially("12/31/2026")
    field.press("Enter")

    assert run.result(PATIENCE) == "datetime.date(2026, 12, 31)"


def test_a_word_for_a_number_is_explained_beside_it(office, page):
    run = office.open("survey", "int")
    field = page.get_by_label("Answer")

    field.fill("three")
    field.press("Enter")

    expect(page.locator(".pending").get_by_role("alert")).to_contain_text("must be a whole number")
    expect(field).to_have_value("three")
    field.fill("3")
    field.press("Enter")
    assert run.result(PATIENCE) == "3"


@pytest.mark.parametrize(("text", "answer"), [("plain words", "plain words"), ("null", "null"), ("", None)])
def test_optional_text_is_taken_as_it_is_typed(office, page, text, answer):
    run = office.open("survey", "maybe")

    page.get_by_label("Answer").fill(text)
    office.button("Answer").click()

    assert run.result(PATIENCE) == repr(answer)


def test_a_model_has_a_field_for_each_of_its_own(office, page):
    run = office.open("survey", "model")

    page.get_by_label("Parcels").fill("2")
    page.get_by_label("Speed").select_option("fast")
    page.get_by_label("Is Insured").select_option("No")
    page.get_by_label("Price").fill("19.90")
    office.button("Answer").click()

    wanted = "Delivery(parcels=2, speed='fast', is_insured=False, price=Decimal('19.90'), remark='none')"
    assert run.result(PATIENCE) == wanted


def test_each_of_two_childrens_approvals_names_its_child(office, page):
    run = office.open("boss", "east west", items=2)
    children = {child.agent: child.id for child in office.client.runs(parent=run.id).runs}

    expect(page.locator(".asker a")).to_have_text([f"{name} {children[name][:12]}" for name in ("east", "west")])
    page.locator(".pending", has_text="west").get_by_role("button", name="Approve").click()

    assert office.client.get(children["west"]).result(PATIENCE) == "refunded 5"
    assert office.client.get(children["east"]).status() == "waiting"
