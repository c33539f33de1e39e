from agentq.settings import Settings
from tests.frontends.kit import PROTOCOLS, Page
from tests.server.serving import serving

APP = "tests.frontends.app"


def test_a_worker_that_is_killed_in_mid_stream_leaves_one_reply_on_every_page(fleet, redis_url, js):
    (victim,) = fleet.start(APP)
    with serving(Settings(redis_url=redis_url, namespace=fleet.namespace)) as http:
        pages = [Page(js, protocol, str(http.base_url), "shop", protocol) for protocol in PROTOCOLS]
        for page in pages:
            page.do("send", "Hi")
            page.begin("send", f"slow {page.thread}")
            page.shows(f"text: {page.thread} 1 ")

        victim.kill()
        fleet.start(APP)
        reloaded = [page.reloaded() for page in pages]
        for page in reloaded:
            page.begin("load")
            page.shows(f"text: {page.thread} 2 ")
            fleet.ledger.open(page.thread)

        for page in pages + reloaded:
            turn = [f"user: slow {page.thread}", "reasoning: Thought 2.", f"text: {page.thread} 2 is whole."]
            assert (page.rests(), page.error) == (["user: Hi", "text: Heard Hi", *turn], None)
