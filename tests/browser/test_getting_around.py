"""Lists, the inbox, roles, a phone, the keyboard and a reverse proxy."""

import re

import pytest
from playwright.sync_api import expect

from agentq import Budget
from agentq.core import network
from agentq.store import api_keys
from tests.browser.office import may_finish
from tests.server.serving import listening
from tests.support.isolation import ROOT
from tests.support.programs import needs
from tests.support.waiting import PATIENCE, until


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")


def tab_to(page, words, most):
    for _ in range(most):
        page.keyboard.press("Tab")
        if words in focused(page):
            return
    pytest.fail(f"{most} Tabs did not reach {words!r}.")


def skip_to_the_content(page):
    tab_to(page, "Skip to the content", 1)
    page.keyboard.press("Enter")
    # A Tab that comes before the browser has followed the link goes to the header.
    expect(page.locator("main:target")).to_be_attached()
    expect(page.get_by_role("link", name="Skip to the content")).not_to_be_focused()


def test_the_short_ids_that_the_lists_show_are_found(office, page):
    run, batch = office.waiting("clerk", "1"), office.client.submit_many("broken", ["a"])

    for path, id in (("/?agent=clerk", run.id), ("/batches", batch.id)):
        office.go(path)
        page.get_by_label("Run id").fill(page.locator("tbody a").first.inner_text())
        page.keyboard.press("Enter")
        expect(page.locator("#about code")).to_have_text(id)


def test_the_filters_agree_with_the_rows_after_back_and_are_kept_by_a_tab(office, page):
    for tenant in ("north", "south"):
        office.waiting("clerk", "1", tenant=tenant)
    office.go("/")
    field, labels = page.get_by_label("Tenant"), page.locator("td.labels")
    for tenant in ("north", "south"):
        field.fill(tenant)
        field.press("Enter")
        expect(labels).to_have_text([f"tenant {tenant}"])

    page.go_back()
    expect(labels).to_have_text(["tenant north"])
    expect(field).to_have_value("north")

    field.fill("south")
    page.get_by_label("Waiting for").select_option("person")
    page.get_by_role("link", name="Waiting").click()
    expect(labels).to_have_text(["tenant south"])
    expect(page.get_by_label("Waiting for")).to_have_value("person")

    page.get_by_label("Since").fill("last week")
    office.button("Filter").click()
    expect(page.get_by_role("alert")).to_contain_text("since must be a day")
    expect(page.get_by_label("Since")).to_have_value("last week")


def test_a_run_follows_its_events_with_no_timer_and_shows_a_tools_progress(office, page):
    run = office.client.submit("studio", "Go.")
    # Only the short pause between two refreshes is left.
    page.add_init_script("const set = setTimeout; window.setTimeout = (f, ms) => ms % 1000 && set(f, ms);")
    office.go(f"/runs/{run.id}")

    for frame in (1, 2):
        expect(page.locator(".span.is-open .progress")).to_have_text(f"Frame {frame} of 2")
        may_finish.release()

    expect(page.locator("#output")).to_contain_text("rendered")
    cost = page.locator("#figures dd").last.inner_text()
    assert 0 < run.info().cost_usd < 0.00005 and float(cost[1:]) == pytest.approx(run.info().cost_usd, rel=0.05)


@pytest.mark.parametrize(
    ("role", "buttons"),
    [
        ("viewer", set()),
        ("approver", {"Approve", "Deny", "Answer"}),
        ("submitter", {"Pause", "Cancel run", "Cancel batch", "Retry 1", "Retry from this step"}),
        ("admin", {"Approve", "Deny", "Answer", "Pause", "Cancel run", "Cancel batch", "Retry 1", "Top up"}),
    ],
)
def test_a_key_is_shown_only_the_controls_that_it_may_use(office, page, role, buttons):
    client, budget = office.client, Budget(tokens=9000)
    waiting, failed = office.waiting("clerk", "1", budget=budget), client.submit("broken", "Go.")
    batch = client.submit_many("survey", ["int", "unknown"], budget=budget)
    until(lambda: batch.errors() and batch.run("0").pending() and failed.status() == "failed")
    office.sign_in(office.key(role))

    shown = set()
    for path in (f"/runs/{waiting.id}", f"/runs/{failed.id}", f"/batches/{batch.id}", "/inbox"):
        office.go(path)
        shown |= set(page.locator("main form[method=post] button").all_inner_texts())

    assert shown == buttons | ({"Retry from this step"} if role == "admin" else set())
    expect(page.locator(".pending")).to_have_count(2)


def test_an_approver_signs_in_and_works_through_their_tenants_inbox_by_keyboard_until_revoked(office, page):
    office.waiting("clerk", "3", tenant="globex")
    older, newer = (office.waiting("clerk", amount, tenant="acme") for amount in "12")
    office.go("/")
    office.button("Sign out").click()
    office.go("/inbox")
    page.keyboard.type(f"{office.key('approver', 'acme')}\n")
    expect(page.locator(".pending pre")).to_have_text(['{"amount": 2}', '{"amount": 1}'])
    name = page.locator("#me b").inner_text()

    skip_to_the_content(page)
    tab_to(page, "Approve", 5)
    page.keyboard.press("Enter")
    expect(page.locator(".pending")).to_have_count(1)
    tab_to(page, "Reason", 5)
    page.keyboard.type("No.\n")

    expect(page.get_by_text("Nothing waits for a person")).to_be_visible()
    assert (newer.result(PATIENCE), older.result(PATIENCE)[-3:]) == ("refunded 2", "No.")
    assert newer.steps()[2].answered_by == name
    api_keys.revoke(office.client._core.store, name)
    expect(office.button("Sign in")).to_be_visible()


def test_the_next_page_is_within_three_tabs(office, page):
    runs = [office.client.submit("broken", "Later.", start_at=3600, metadata={"list": "long"}) for _ in range(51)]
    office.go("/?metadata=list=long")

    skip_to_the_content(page)
    tab_to(page, "Older", 2)
    expect(page.get_by_role("link", name="Older")).to_be_in_viewport()
    page.keyboard.press("Enter")

    expect(page.locator("tbody td:first-child")).to_have_text([runs[0].id[:12]])


def test_on_a_phone_no_page_is_wider_than_the_screen_and_a_long_tool_name_leaves_room_for_its_text(office, page):
    run = office.client.submit(
        "finder", "The customer in flat 4", thread="t" * 80, tenant="acme", metadata={"note": "n" * 200}
    )
    batch = office.client.submit_many("clerk", ["1"], budget=Budget(tokens=9000, usd=1))
    run.result(PATIENCE), until(batch.run("0").pending), office.waiting("survey", "model")
    page.set_viewport_size({"width": 390, "height": 800})
    here, thread = f"/runs/{run.id}", f"/threads/history?tenant=acme&thread={'t' * 80}"
    with_calls = [here, f"{here}/steps", f"{here}/model-calls/2", thread]
    others = ["/", "/inbox", "/batches", f"/batches/{batch.id}", f"/runs/{batch.run('0').id}", "/threads", "/usage"]

    for path in with_calls + others:
        office.go(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path
        if path in with_calls:
            widths = [text.bounding_box()["width"] for text in page.locator("div.call .text").all()]
            assert len(widths) == 2 and min(widths) > 200, path


def test_all_of_it_works_under_a_prefix_behind_nginx_as_the_manual_sets_it_up(office, page, tmp_path):
    nginx, port = needs("nginx", "/usr/sbin/nginx"), network.free_port()
    location = re.search(r"```nginx\n(.*?)```", next((ROOT / "docs").rglob("viewer.md")).read_text(), re.DOTALL)[1]
    folders = "".join(f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    site = f"server {{ listen 127.0.0.1:{port}; {location.replace('http://127.0.0.1:8000', office.url)} }}"
    settings = f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders} {site} }}"
    (tmp_path / "nginx.conf").write_text(settings)
    run = office.waiting("clerk", "1 2", items=2, thread="proxied", files={"a.txt": b"A"})
    batch, root, key = (
        office.client.submit_many("broken", ["a"]),
        f"http://127.0.0.1:{port}/agents",
        office.key("admin"),
    )
    answers = []
    page.context.clear_cookies()
    page.on("response", lambda response: answers.append((response.url, response.status)))

    with listening([nginx, "-p", str(tmp_path), "-c", "nginx.conf", "-e", "stderr"], port, tmp_path, {}):
        page.goto(f"{root}/runs/{run.id}")
        page.keyboard.type(f"{key}\n")
        office.button("Approve").first.click()
        expect(page.locator(".pending")).to_have_count(1)
        run.approve(run.pending()[0].id)
        expect(page.locator("#output")).to_contain_text("refunded 1, refunded 2")

        lists = ["/", "/inbox", "/threads", "/threads/history?thread=proxied", "/batches", "/usage"]
        for path in (*lists, f"/runs?id={batch.id[:12]}", f"/runs/{run.id}/model-calls/1", f"/runs?id={run.id}"):
            page.goto(root + path)
            links = page.locator("[href], [src], [action]").evaluate_all(
                "all => all.map(it => it.href ?? it.src ?? it.getAttribute('action'))"
            )
            assert [link for link in links if not link.startswith((f"{root}/", "/agents/"))] == [], path
        assert [cookie["path"] for cookie in page.context.cookies()] == ["/agents"]
        job, bearer = {"agent": "broken", "input": "Go."}, {"Authorization": f"Bearer {key}"}
        assert (
            page.request.post(f"{root}/v1/runs", data=job, headers=bearer).headers["location"].startswith("/agents/v1/")
        )
        office.button("Sign out").click()
        expect(page).to_have_url(f"{root}/login")

    assert (f"{root}/runs/{run.id}/changes", 200) in answers and page.context.cookies() == []
    assert [answer for answer in answers[1:] if answer[1] >= 400 or not answer[0].startswith(root)] == []
