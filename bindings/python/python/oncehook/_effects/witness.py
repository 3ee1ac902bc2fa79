"""Looks for a marker from outside the handler's connection, where only what committed shows.

A driver's commit cannot be believed, since it reports success for a savepoint and for a transaction
that had failed. And by the time a handler returns, its connection may be closed or another's.
"""

import asyncio
import contextlib
import os
import queue
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

Witness: TypeAlias = Callable[[str], bool]
"""Says whether a query gives a row. It blocks."""

_Ask: TypeAlias = Callable[[str], Awaitable[object]]
_Connect: TypeAlias = Callable[[], contextlib.AbstractAsyncContextManager[_Ask]]
_Question: TypeAlias = tuple[str, Future[bool]]
_Questions: TypeAlias = queue.SimpleQueue[_Question]

_PATIENCE_SECONDS = 30
# Shorter than `DROP DATABASE` waits for a connection to go.
_IDLE_SECONDS = 1
_GATHERING_SECONDS = 0.002
_MOST_AT_ONCE = 64

_lock = threading.Lock()
_queues: dict[str, _Questions] = {}


class SharedWitness:
    """All questions for one address share a thread and a connection, which end when idle."""

    def __init__(self, address: str, connect: _Connect) -> None:
        self._address = address
        self._connect = connect

    def __call__(self, sql: str) -> bool:
        return self.submit(sql).result()

    def submit(self, sql: str) -> Future[bool]:
        answer: Future[bool] = Future()
        # From here on it cannot be cancelled, so the thread can always answer it.
        answer.set_running_or_notify_cancel()
        with _lock:
            if self._address not in _queues:
                questions: _Questions = queue.SimpleQueue()
                serve = partial(asyncio.run, _serve(self._address, self._connect, questions))
                threading.Thread(target=serve, name="oncehook-witness", daemon=True).start()
                _queues[self._address] = questions
            _queues[self._address].put((sql, answer))
        return answer


def of_sqlite_file(file: str, sql: str) -> bool:
    address = f"{Path(file).as_uri()}?mode=rw"
    with contextlib.closing(sqlite3.connect(address, timeout=_PATIENCE_SECONDS, uri=True)) as db:
        return bool(db.execute(sql).fetchall())


def like_psycopg(connection: Any) -> Witness:
    import psycopg

    info = connection.info
    chosen = {"host": info.host, "hostaddr": info.hostaddr, "port": info.port}
    address = psycopg.conninfo.make_conninfo(info.dsn, password=info.password, **chosen)

    @contextlib.asynccontextmanager
    async def connect() -> AsyncIterator[_Ask]:
        async def ask(sql: str) -> object:
            return await (await ours.execute(sql, prepare=False)).fetchall()

        async with await psycopg.AsyncConnection.connect(address, autocommit=True) as ours:
            yield ask

    return SharedWitness(address, connect)


def like_asyncpg(connection: Any) -> Witness:
    import asyncpg  # type: ignore[import-untyped]

    # asyncpg has no public way to tell where a connection goes.
    place, given = connection._addr, connection._params
    host, port = (place, None) if isinstance(place, str) else place
    names = {"host": host, "port": port, "user": given.user, "database": given.database}
    has_tls = connection._transport.get_extra_info("ssl_object") is not None
    options = {"password": given.password, "server_settings": given.server_settings}

    @contextlib.asynccontextmanager
    async def connect() -> AsyncIterator[_Ask]:
        async def ask(sql: str) -> object:
            # Unlike `fetch`, this prepares nothing, which a pooler may not allow.
            return await ours.execute(sql) != "SELECT 0"

        ours = await asyncpg.connect(**names, **options, ssl=given.ssl if has_tls else False)
        try:
            yield ask
        finally:
            ours.terminate()

    return SharedWitness(repr((names, options)), connect)


async def _serve(address: str, connect: _Connect, questions: _Questions) -> None:
    ask: _Ask | None = None

    async def gives_a_row(sql: str) -> bool:
        nonlocal ask
        while True:
            is_fresh = ask is None
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    ask = ask or await opened.enter_async_context(connect())
                    return bool(await ask(sql))
            except Exception:
                ask = None
                with contextlib.suppress(Exception):
                    await opened.aclose()
                # A kept connection may have died since, so a new one has the last word.
                if is_fresh:
                    raise

    async def all_give_a_row(batch: list[_Question]) -> bool:
        with contextlib.suppress(Exception):
            each = " AND ".join(f"EXISTS ({sql})" for sql, _ in batch)
            return await gives_a_row(f"SELECT 1 WHERE {each}")
        return False

    async with contextlib.AsyncExitStack() as opened:
        # Nothing else runs on this loop, so it may block.
        while batch := _next(address, questions):
            # Nearly every marker has committed, so one query mostly answers for all.
            all_did = len(batch) > 1 and await all_give_a_row(batch)
            for sql, answer in batch:
                try:
                    answer.set_result(all_did or await gives_a_row(sql))
                except Exception as error:
                    answer.set_exception(error)


def _next(address: str, questions: _Questions) -> list[_Question]:
    """Those that are waiting, or the next to come. None, once it has been idle for long enough."""
    if not questions.empty():
        # They come faster than they are answered, so a moment's wait spares many round trips.
        time.sleep(_GATHERING_SECONDS)
        return [questions.get() for _ in range(min(questions.qsize(), _MOST_AT_ONCE))]
    with contextlib.suppress(queue.Empty):
        return [questions.get(timeout=_IDLE_SECONDS)]
    with _lock:
        if questions.empty():
            del _queues[address]
            return []
    return [questions.get()]


def _after_fork_in_child() -> None:
    global _lock
    _lock = threading.Lock()
    _queues.clear()


os.register_at_fork(after_in_child=_after_fork_in_child)
