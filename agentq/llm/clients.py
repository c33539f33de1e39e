"""Keeps SDK clients, which are slow to build and hold the connections."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from agentq.core import limits

T = TypeVar("T")


class ClientCache(Generic[T]):
    """The clients that this process used last. Runs may bring their own keys, so there is no end of accounts.

    A call may still be using a client that drops out, so none is closed here: `build` ties that to the client's own
    end, with `weakref.finalize`.
    """

    def __init__(self, size: int = limits.MODEL_CLIENTS) -> None:
        self._size = size
        self._clients: OrderedDict[Hashable, T] = OrderedDict()
        self._make_locks()
        # A pool's main process calls the API for Message Batches, and may fork while one of its threads has a lock.
        os.register_at_fork(after_in_child=self._make_locks)

    def get(self, identity: Hashable, build: Callable[[], T]) -> T:
        key = (os.getpid(), identity)  # A forked child must not share its parent's connections.
        if (client := self._find(key)) is not None:
            return client
        with self._building:
            if (client := self._find(key)) is None:
                client = build()
                with self._lock:
                    self._clients[key] = client
                    if len(self._clients) > self._size:
                        self._clients.popitem(last=False)
            return client

    def _make_locks(self) -> None:
        self._lock = threading.Lock()
        self._building = threading.Lock()

    def _find(self, key: Hashable) -> T | None:
        with self._lock:
            if key in self._clients:
                self._clients.move_to_end(key)
            return self._clients.get(key)
