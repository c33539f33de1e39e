from collections import Counter, deque

import pytest
from pydantic import SecretStr

from agentq import Context


def test_a_counter_arrives_with_its_own_counts(start):
    def work(ctx: Context, counts: Counter[str]) -> str:
        ctx.memory.set("counts", Counter({1: 3}))
        return repr((counts, ctx.memory.get("counts", Counter[int])))

    assert start(work, Counter("aab")).result(60) == repr((Counter(a=2, b=1), Counter({1: 3})))


@pytest.mark.parametrize("kind", [set, frozenset, deque])
def test_secrets_arrive_unmasked_in_any_container(start, kind):
    def work(ctx: Context, text: str) -> list[str]:
        ctx.memory.set("keys", kind([SecretStr("a"), SecretStr("b")]))
        return sorted(key.get_secret_value() for key in ctx.memory.get("keys", kind[SecretStr]))

    assert start(work, "Go.").result(60) == ["a", "b"]
