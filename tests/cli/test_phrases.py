from agentq.cli import phrases
from agentq.client.views import Pending


def test_an_approval_that_is_asked_again_says_why_as_text():
    item = Pending("1", "approval", "refund", {"amount": 5}, None, None, note="Not valid:\x1b[2J")

    assert phrases.request(item) == 'Approval needed: refund({"amount": 5})\n  Not valid:\\x1b[2J'
