"""What a chat page reads: a page of a long thread, the list of threads, and the events of a large tree."""

import statistics
import time

from agentq import Agent, App, Context
from agentq.testing import ScriptedModel


def _millis(read):
    began = time.perf_counter()
    read()
    return (time.perf_counter() - began) * 1000


def _window(ctx: Context, text: str) -> str:
    """A turn's own cost grows with what the model is sent, so this keeps that short."""
    if len(ctx.llm.history) > 100:
        ctx.llm.history = ctx.llm.history[-20:]
    return ctx.llm.call(text).text


def thread_pages():
    """Each turn is a real run. The two threads are read in turn, so that both meet the same load."""
    with App(Agent("chat", strategy=_window, model=ScriptedModel(default="An answer. " * 20))).local() as client:
        threads = {turns: client.thread(str(turns)) for turns in (20, 2000)}
        for turns in threads:
            [client.submit("chat", f"Question {turn}?", thread=str(turns)) for turn in range(turns)][-1].result(1200)
        figures = {f"first_read_ms_at_{n}": _millis(lambda t=t: t.history(limit=20)) for n, t in threads.items()}
        times = {turns: [] for turns in threads}
        for _ in range(200):
            for turns, thread in threads.items():
                times[turns].append(_millis(lambda thread=thread: thread.history(limit=20, live=True)))
        figures |= {f"page_ms_at_{turns}": statistics.median(found) for turns, found in times.items()}
        pages, back = [threads[2000].history(limit=20)], []
        while pages[-1]:
            back.append(_millis(lambda: pages.append(threads[2000].history(limit=20, before=pages[-1][0].id))))
        return figures | {
            "ratio": figures["page_ms_at_2000"] / figures["page_ms_at_20"],
            "page_ms_of_newest_tenth": statistics.mean(back[:20]),
            "page_ms_of_oldest_tenth": statistics.mean(back[-21:-1]),
            "whole_history_ms_at_2000": _millis(threads[2000].history),
            "first_list_ms": _millis(client.threads),
            "list_ms": _millis(client.threads),
        }


def tree_events(children=10_000):
    def same(number: int) -> int:
        return number

    def spread(ctx: Context, count: int) -> int:
        return len(ctx.map(child, range(count), concurrency=50))

    child = Agent("child", strategy=same)
    with App(Agent("parent", strategy=spread), child).local() as client:
        run, store = client.submit("parent", children), client._core.store
        live = [event.cursor for event in run.events(children=True, timeout=1200)]
        return {
            "events": len(live),
            "children_seen": len({event.run_id for event in run.events(children=True)}) - 1,
            "read_again_us_an_event": _millis(lambda: sum(1 for _ in run.events(children=True))) * 1000 / len(live),
            "resume_near_the_end_ms": _millis(lambda: list(run.events(live[-20], children=True))),
            "pointer_bytes_an_event": store.redis.memory_usage(store.key("tree", run.id), samples=0) / len(live),
        }
