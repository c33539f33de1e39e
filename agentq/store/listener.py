"""Wakes any number of waiters over one connection and one thread."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain

from redis import RedisError
from redis.client import PubSub
from redis.exceptions import NoPermissionError

from agentq.store.store import Store

# How soon the thread takes up a new waiter. This waits on the socket, and sends Redis nothing.
_TICK = 0.02
_IDLE_SECONDS = 5
_PING_SECONDS = 15
_POLL_SECONDS = 0.8

Wake = Callable[[], object]


class Listener:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._waiters: dict[bytes, list[Wake]] = {}
        self._changed: set[bytes] = set()
        self._thread: threading.Thread | None = None
        self._closed = False

    @contextmanager
    def watch(self, channel: str, wake: Wake) -> Iterator[None]:
        """Calls `wake` at each message, and whenever one may have been missed. The waiter then reads the record."""
        name = channel.encode()
        with self._lock:
            self._waiters.setdefault(name, []).append(wake)
            self._changed.add(name)
            if self._thread is None or not self._thread.is_alive():
                self._closed = False
                self._thread = threading.Thread(target=self._run, name="agentq-listener", daemon=True)
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                self._waiters[name].remove(wake)
                if not self._waiters[name]:
                    del self._waiters[name]
                    self._changed.add(name)

    @contextmanager
    def watch_growing(self, wake: Wake) -> Iterator[Callable[[Iterable[str]], None]]:
        """`watch`, for a waiter that learns of channels as it reads. It gives a function to tell them to."""
        watched: set[str] = set()

        def add(channels: Iterable[str]) -> None:
            for channel in set(channels) - watched:
                stack.enter_context(self.watch(channel, wake))
                watched.add(channel)

        with ExitStack() as stack:
            yield add

    def close(self) -> None:
        self._closed = True
        if thread := self._thread:
            thread.join()

    def _run(self) -> None:
        while not self._closed:
            try:
                with self._store.redis.pubsub() as pubsub:
                    return self._listen(pubsub)
            except NoPermissionError:
                self._poll()
            except (RedisError, OSError):
                pass
            time.sleep(0.2)
            with self._lock:
                self._changed = set(self._waiters)
                if not self._waiters:
                    self._thread = None
                    return None
        return None

    def _poll(self) -> None:
        """A user that may not subscribe would otherwise wait for ever."""
        time.sleep(_POLL_SECONDS)
        with self._lock:
            for wake in chain.from_iterable(self._waiters.values()):
                wake()

    def _listen(self, pubsub: PubSub) -> None:
        busy_at = heard_at = pinged_at = time.monotonic()
        while not self._closed:
            now = time.monotonic()
            with self._lock:
                changed, self._changed = self._changed, set()
                wanted = {name for name in changed if name in self._waiters}
                if self._waiters:
                    busy_at = now
                elif now - busy_at > _IDLE_SECONDS:
                    self._thread = None
                    return
            if wanted:
                pubsub.subscribe(*wanted)
            if changed - wanted:
                pubsub.unsubscribe(*(changed - wanted))
            # A connection that died in silence would leave its waiters waiting for ever.
            if now - heard_at > 2 * _PING_SECONDS:
                raise TimeoutError
            if now - max(heard_at, pinged_at) > _PING_SECONDS:
                pinged_at = now
                pubsub.ping()
            if pubsub.connection is None:
                time.sleep(_TICK)
            # The confirmation of a subscription wakes too, since a message may have come just before it.
            elif message := pubsub.get_message(timeout=_TICK):
                heard_at = now
                with self._lock:
                    for wake in self._waiters.get(message["channel"], ()):
                        wake()
