"""Connects to SQLite or PostgreSQL, and gives transactions that end in bounded time or raise `Unavailable`."""

import hashlib
import json
import os
import socket
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from sqlalchemy import URL, ColumnElement, Connection, Table, create_engine, event, exc, func, make_url, select

from agentq.archive import migrations
from agentq.errors import ConfigError, Unavailable, to_install
from agentq.settings import Settings

Purpose = Literal["read", "copy", "erase"]
"""A `read` sees one snapshot. A `copy`, into Redis or out of it, never overlaps an `erase`."""

_ANSWER_SECONDS = 3
_WORK_SECONDS = 120
# After a slow failure, callers are refused at once for this long, so that few of them wait for a database that hangs.
_REST_SECONDS = 5
# A process that froze in a transaction must not keep its locks.
_IDLE_SECONDS = 30
_SQLITE_BUSY_SECONDS = 15


@dataclass(frozen=True)
class Transaction:
    connection: Connection
    namespace: str

    @property
    def is_sqlite(self) -> bool:
        return self.connection.dialect.name == "sqlite"

    def ours(self, table: Table) -> ColumnElement[bool]:
        return table.c.namespace == self.namespace

    def lock(self, name: str, shared: bool = False) -> None:
        """Until the transaction ends. SQLite has one writer at a time anyway."""
        if not self.is_sqlite:
            number = hashlib.blake2b(f"agentq {name}".encode(), digest_size=8).digest()
            take = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
            self.connection.execute(select(take(int.from_bytes(number, signed=True))))


class Database:
    """One namespace's archive. It connects, and brings the tables up to date, at its first use."""

    def __init__(self, settings: Settings, url: str) -> None:
        self._settings = settings
        self._url = _parsed(url)
        self._is_sqlite = self._url.drivername == "sqlite"
        self.address = self._url.set(query={}).render_as_string(hide_password=True).replace("+psycopg", "")
        self._pid = os.getpid()
        self._is_current = False
        self._resting: tuple[float, str] = (0, "")
        # SQLite's transactions are begun by hand, and a pooler in front of PostgreSQL may keep no prepared statement.
        options = (
            {"isolation_level": None, "timeout": _SQLITE_BUSY_SECONDS}
            if self._is_sqlite
            else {"prepare_threshold": None, "connect_timeout": self._url.query.get("connect_timeout", _ANSWER_SECONDS)}
        )
        try:
            self._engine = create_engine(
                self._url,
                connect_args=options,
                pool_size=4,
                max_overflow=12,
                hide_parameters=True,
                json_serializer=partial(json.dumps, ensure_ascii=False),
            )
        except ImportError:
            raise ConfigError(f"A PostgreSQL archive needs a driver. {to_install('postgres')}") from None
        if self._is_sqlite:
            event.listen(self._engine, "connect", _set_up_sqlite)

    def close(self) -> None:
        self._engine.dispose(close=self._pid == os.getpid())

    @contextmanager
    def transaction(self, purpose: Purpose) -> Iterator[Transaction]:
        """It is committed if the block ends without an error."""
        with self._reaching():
            if not self._is_current:
                self._migrate()
            with self._begun(writes=purpose != "read") as transaction:
                if purpose != "read":
                    transaction.lock(transaction.namespace, shared=purpose == "copy")
                yield transaction

    def purge(self) -> None:
        """Takes what was deleted out of SQLite's file and its log. PostgreSQL leaves that to its own vacuum."""
        if self._is_sqlite:
            with self._reaching(), self._engine.connect() as connection:
                # `secure_delete` overwrites a row, but not the copies that it left when pages were split.
                connection.exec_driver_sql("VACUUM")
                # A checkpoint waits for readers, but gives up at once if another connection is making one.
                give_up = time.monotonic() + _SQLITE_BUSY_SECONDS
                while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
                    if time.monotonic() > give_up:
                        break
                    time.sleep(0.05)

    def _migrate(self) -> None:
        if self._is_sqlite:
            with suppress(OSError):  # Connecting says what is wrong.
                os.close(os.open(Path(self._url.database or ""), os.O_CREAT | os.O_EXCL, 0o600))
        with self._begun(writes=False) as transaction:
            is_current = migrations.is_current(transaction.connection)
        if not is_current:
            with self._begun(writes=True) as transaction:
                transaction.lock("the tables")
                migrations.upgrade(transaction.connection)
        self._is_current = True

    @contextmanager
    def _begun(self, writes: bool) -> Iterator[Transaction]:
        if self._pid != os.getpid():  # A forked child cannot use its parent's connections.
            self._engine.dispose(close=False)
            self._pid = os.getpid()
        with self._connected(writes) as connection, self._within(_WORK_SECONDS, connection):
            yield Transaction(connection, self._settings.namespace)
            connection.commit()

    def _connected(self, writes: bool, may_be_stale: bool = True) -> Connection:
        began = time.monotonic()
        with ExitStack() as stack:
            connection = stack.enter_context(self._engine.connect())
            try:
                with self._within(_ANSWER_SECONDS, connection):
                    connection.exec_driver_sql(self._beginning(writes))
            except exc.DBAPIError as error:
                if not (may_be_stale and error.connection_invalidated) or time.monotonic() - began > 1:
                    raise
                return self._connected(writes, may_be_stale=False)
            stack.pop_all()
        return connection

    def _beginning(self, writes: bool) -> str:
        if self._is_sqlite:
            return "BEGIN IMMEDIATE" if writes else "BEGIN"
        return (
            f"SET TRANSACTION ISOLATION LEVEL {'READ COMMITTED' if writes else 'REPEATABLE READ'}; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{_IDLE_SECONDS}s'"
        )

    @contextmanager
    def _within(self, seconds: float, connection: Connection) -> Iterator[None]:
        """Cuts the connection if the block takes longer. The driver would wait for ever for a server that is frozen."""
        if self._is_sqlite:
            yield
            return
        with socket.socket(fileno=os.dup(connection.connection.fileno())) as twin:
            timer = threading.Timer(seconds, _cut, [twin])
            timer.daemon = True
            timer.start()
            try:
                yield
            finally:
                timer.cancel()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        began, (until, message) = time.monotonic(), self._resting
        if began < until:
            raise Unavailable(message)
        try:
            yield
        except (exc.DataError, exc.IntegrityError):  # These are the fault of one row.
            raise
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = (str(getattr(error, "orig", error)).strip() or type(error).__name__).splitlines()[0].rstrip(".")
            message = self._settings.redact(
                f"The archive at {self.address} is not available: {cause}. "
                "Check that it is up, and that AGENTQ_ARCHIVE_URL names a database that this user may write to."
            )
            self._is_current = False  # It may come back empty, or from a backup.
            if time.monotonic() - began > 1:
                self._resting = time.monotonic() + _REST_SECONDS, message
            raise Unavailable(message) from None


def _parsed(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise ConfigError("archive_url cannot be read. Write its special characters as %XX, as in any URL.") from None
    if parsed.drivername == "sqlite":
        return parsed.set(database=os.path.abspath(os.path.expanduser(parsed.database or "")))
    return parsed.set(drivername="postgresql+psycopg")


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _set_up_sqlite(connection: sqlite3.Connection, unused: object) -> None:
    # What is erased is overwritten, and a commit is on the disk before Redis lets its copy go.
    connection.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = FULL")
    # With a write-ahead log, an analyst's query holds up no worker. The change needs the file to itself, and lasts.
    with suppress(sqlite3.OperationalError):
        connection.executescript("PRAGMA journal_mode = WAL")
