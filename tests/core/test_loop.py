"""The shared loop by itself. These are also the tests of what `loop_driver.py` assumes of asyncio."""

import asyncio
import contextvars
import socket
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

import pytest

from agentq.core import loop, threads
from tests.support.waiting import PATIENCE, until


class Step:
    """Runs a coroutine as an attempt does, on a thread that waits for it."""

    def __init__(self, coroutine, has_time_out=True):
        self.abandoned, self._closers, self.outcome = False, [], Future()

        def run():
            threads.overseer.set(self if has_time_out else None)
            try:
                self.outcome.set_result(loop.resolve(coroutine))
            except BaseException as error:
                self.outcome.set_exception(error)

        threading.Thread(target=contextvars.Context().run, args=(run,), daemon=True).start()

    def on_abandon(self, close):
        self._closers.append(close)

    def time_out(self):
        until(lambda: self._closers)
        self.abandoned = True
        for close in self._closers:
            close()

    def result(self):
        return self.outcome.result(PATIENCE)


class Blocker:
    """A blocking call that lasts until the test ends it."""

    def __init__(self):
        self.threads, self.released = [], threading.Event()

    def __call__(self):
        self.threads.append(threading.current_thread())
        self.released.wait(PATIENCE)

    def reached(self, times=1):
        until(lambda: len(self.threads) >= times)


@pytest.fixture
def block():
    earlier = set(threads.left_behind)
    yield (blocker := Blocker())
    blocker.released.set()
    until(lambda: threads.left_behind <= earlier, "every thread coming back")
    assert Step(asyncio.sleep(0, "turning")).result() == "turning"


async def directly(block):
    block()


async def in_a_task_of_its_own(block):
    await asyncio.gather(directly(block))


async def in_a_task_group(block):
    async with asyncio.timeout(PATIENCE), asyncio.TaskGroup() as group:
        group.create_task(directly(block))


async def in_a_callback(block):
    asyncio.get_running_loop().call_soon(block)
    await asyncio.Event().wait()


async def in_a_busy_loop(block):
    block.threads.append(threading.current_thread())
    while not block.released.is_set():
        pass


async def twice(block):
    try:
        await in_a_busy_loop(block)
    finally:
        block()


@pytest.mark.parametrize("way", [directly, in_a_task_of_its_own, in_a_task_group, in_a_callback, in_a_busy_loop, twice])
def test_after_a_blockers_time_out_its_neighbours_go_on_with_the_objects_that_they_share(block, way):
    near, far = socket.socketpair()
    reader, writer = Step(asyncio.open_connection(sock=near)).result()
    under_way = Step(reader.readline())
    blocker = Step(way(block))
    block.reached()

    blocker.time_out()
    far.sendall(b"one\ntwo\n")

    assert under_way.result() == b"one\n"
    assert Step(asyncio.wait_for(reader.readline(), PATIENCE)).result() == b"two\n"
    loop.shared_loop().call_soon_threadsafe(writer.close)
    Step(writer.wait_closed()).result()
    far.close()


def test_code_may_block_until_its_time_out_and_the_log_says_where(block, caplog, monkeypatch):
    monkeypatch.setattr("agentq.core.loop_driver._WARN_SECONDS", 1)
    monkeypatch.setattr(loop, "patience", 0)
    slow = Step(directly(block))
    block.reached()
    neighbour = Step(asyncio.sleep(0))

    until(lambda: "in directly" in caplog.text)
    assert not neighbour.outcome.done()
    block.released.set()

    assert (slow.result(), neighbour.result()) == (None, None)


def test_a_blocker_that_comes_back_is_cancelled_alone_on_the_loop_and_frees_what_it_had_locked(block):
    lock, seen, ticks = asyncio.Lock(), [], []

    async def blocker():
        task = asyncio.current_task()
        async with lock:
            try:
                block()
                seen.append("ran on")
            finally:
                before = len(ticks)
                time.sleep(0.05)  # Time for the ticker to tick, if another thread still drove the loop.
                seen.append((asyncio.current_task() is task, len(ticks) - before))
                await asyncio.sleep(0)

    async def ticker():
        while not seen:
            ticks.append(await asyncio.sleep(0))
        async with lock:
            return "got the lock"

    step = Step(blocker())
    block.reached()
    neighbour = Step(ticker())
    step.time_out()
    until(lambda: ticks)
    assert block.threads[0] in threads.left_behind
    block.released.set()

    assert neighbour.result() == "got the lock"
    assert seen == [(True, 0)]


def test_several_blockers_can_come_back_at_once(block):
    ended = []

    async def blocker():
        try:
            block()
        finally:
            ended.append(asyncio.current_task())

    for number in (1, 2, 3):
        step = Step(blocker())
        block.reached(number)
        step.time_out()
        with pytest.raises(TimeoutError):
            step.result()
    block.released.set()

    until(lambda: len(set(ended) - {None}) == 3)


def test_a_blocking_call_that_ends_in_an_error_of_its_own_spares_the_loop(block):
    near, far = socket.socketpair()

    async def read():
        block.threads.append(threading.current_thread())
        near.recv(1)

    step = Step(in_a_task(read))
    block.reached()
    step.time_out()
    until(step.outcome.done)
    near.sendall(b"unread, so that closing resets the connection")
    far.close()

    until(lambda: block.threads[0] not in threads.left_behind)
    near.close()


async def in_a_task(function):
    await asyncio.create_task(function())


def test_code_that_swallows_every_cancellation_loses_the_loop_for_good():
    rounds = []

    async def stubborn():
        while True:
            rounds.append(threading.current_thread())
            with suppress(BaseException):
                while True:
                    time.sleep(0.01)

    step = Step(stubborn())
    until(lambda: rounds)
    step.time_out()
    until(lambda: len(rounds) == 3)

    assert Step(asyncio.sleep(1, "turning")).result() == "turning"
    assert len(rounds) == 3
    threads.left_behind.remove(rounds[0])


def test_a_hook_with_no_time_out_gives_way_to_those_that_wait_and_says_why(block, monkeypatch):
    monkeypatch.setattr(loop, "patience", 0.1)
    hook = Step(directly(block), has_time_out=False)
    block.reached()

    assert Step(asyncio.sleep(0, "turning")).result() == "turning"
    with pytest.raises(TimeoutError, match="blocked the event loop"):
        hook.result()


def test_so_does_a_task_that_has_outlived_its_call(block, monkeypatch):
    monkeypatch.setattr(loop, "patience", 0.1)

    async def leave_a_task():
        return asyncio.create_task(directly(block))

    task = Step(leave_a_task()).result()
    block.reached()

    assert Step(asyncio.sleep(0, "turning")).result() == "turning"
    block.released.set()
    until(task.cancelled)


def test_a_call_that_timed_out_behind_a_blocker_never_runs(block):
    ran = []

    async def late():
        ran.append(True)

    blocker = Step(directly(block))
    block.reached()
    victim = Step(late())
    victim.time_out()
    until(victim.outcome.done)
    block.released.set()
    blocker.result()

    Step(asyncio.sleep(0.01)).result()
    assert ran == []


def test_calls_that_hang_in_to_thread_leave_threads_for_the_next_and_count_as_left_behind(block):
    async def impatient():
        so_far, task = len(block.threads), asyncio.ensure_future(asyncio.to_thread(block))
        await asyncio.to_thread(block.reached, so_far + 1)
        task.cancel()

    earlier = len(threads.left_behind)
    for _ in range(33):
        Step(impatient()).result()

    assert Step(asyncio.to_thread(str, 7)).result() == "7"
    assert len(threads.left_behind) == earlier + 33


def test_one_call_has_no_more_threads_than_asyncio_would_give_it():
    def work():
        time.sleep(0.001)
        return threading.get_ident()

    async def many():
        return await asyncio.gather(*(asyncio.to_thread(work) for _ in range(300)))

    assert 1 < len(set(Step(many()).result())) <= 32


@pytest.mark.parametrize("harm", ["stop", "exit"])
def test_code_that_stops_the_loop_or_exits_on_it_does_not_end_it(harm):
    def leave():
        raise SystemExit

    async def careless():
        running = asyncio.get_running_loop()
        running.call_soon(running.stop if harm == "stop" else leave)
        await asyncio.sleep(0.01)
        return "turning"

    assert Step(careless()).result() == "turning"
