"""What differs between the database libraries. Each is recognised by its connection's package.

Statements are run by coroutines, so that one piece of code serves all. A sync driver's never wait.
"""

import asyncio
import contextlib
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

from .._errors import Error
from .._native import Marking
from . import witness
from .witness import Witness

Rows: TypeAlias = Sequence[Sequence[Any]]

# How the statements that give rows begin. In a pipeline, a cursor cannot yet tell.
_QUERIES = ("SELECT", "WITH")
# libpq's states of a connection that is in a transaction, and in one that has failed.
_IN_TRANSACTION, _IN_FAILED_TRANSACTION = 2, 3


class Driver(ABC):
    """One connection, during and after one call of `once`."""

    is_sqlite = False
    is_bound_to_thread = False
    is_in_block = False
    """Whether `once` was called in a block whose end the handler takes for a commit."""

    def __init__(self, db: Any, raw: Any = None) -> None:
        self.db = db
        self.raw = db if raw is None else raw
        """The connection under any wrapper."""

    def joins_a_transaction(self) -> bool:
        return _joins_a_transaction(self.db)

    @abstractmethod
    async def rows(self, sql: str) -> Rows: ...

    async def marking_rows(self, marking: Marking, sql: str) -> Rows:
        """Runs `sql`, which is the marking's next statement."""
        return await self.rows(sql)

    @abstractmethod
    def witness(self, proof: str, file: str) -> Witness | None:
        """Whom to ask, later, for `proof`. `file` is empty unless this is SQLite on disk."""

    def is_left_open(self) -> bool:
        """Whether it is in a transaction that no block or pool is going to end."""
        return False

    async def end(self, *, commit: bool) -> None:
        await self.rows("COMMIT" if commit else "ROLLBACK")


class Sqlite(Driver):
    is_sqlite = is_bound_to_thread = True

    async def rows(self, sql: str) -> Rows:
        return _sqlite_rows(self.db, sql)

    def witness(self, proof: str, file: str) -> Witness:
        return partial(_seen_in_sqlite, self.db, file)

    def is_left_open(self) -> bool:
        return bool(self.db.in_transaction)

    async def end(self, *, commit: bool) -> None:
        (self.db.commit if commit else self.db.rollback)()


class Psycopg(Driver):
    def __init__(self, db: Any) -> None:
        super().__init__(db)
        self.is_in_block = db._num_transactions > 0
        self._is_lent = getattr(db, "_pool", None) is not None

    def _cursor(self) -> Any:
        from psycopg.rows import tuple_row

        return self.db.cursor(row_factory=tuple_row)

    async def rows(self, sql: str) -> Rows:
        with self._cursor() as cursor:
            cursor.execute(sql, prepare=False)
            return list(cursor.fetchall()) if sql.startswith(_QUERIES) else []

    def witness(self, proof: str, file: str) -> Witness:
        return witness.like_psycopg(self.db)

    def is_left_open(self) -> bool:
        is_open = self.db.info.transaction_status in (_IN_TRANSACTION, _IN_FAILED_TRANSACTION)
        return is_open and not self.db._num_transactions and not self._is_lent


class AsyncPsycopg(Psycopg):
    def __init__(self, db: Any) -> None:
        super().__init__(db)
        self._loop = asyncio.get_running_loop()

    async def rows(self, sql: str) -> Rows:
        async with self._cursor() as cursor:
            await cursor.execute(sql, prepare=False)
            return list(await cursor.fetchall()) if sql.startswith(_QUERIES) else []

    def is_left_open(self) -> bool:
        return asyncio._get_running_loop() is self._loop and super().is_left_open()


class Asyncpg(Driver):
    def __init__(self, db: Any) -> None:
        # A pool's proxy holds the connection only until it is given back.
        super().__init__(db, getattr(db, "_con", None))
        self._loop = asyncio.get_running_loop()

    def joins_a_transaction(self) -> bool:
        return bool(self.db.is_in_transaction())

    async def rows(self, sql: str) -> Rows:
        if sql.startswith(_QUERIES):
            return list(await self.db.fetch(sql))
        await self.db.execute(sql)
        return []

    async def marking_rows(self, marking: Marking, sql: str) -> Rows:
        # asyncpg prepares each new text, which takes a round trip and a place in its cache.
        if general := marking.with_parameters():
            return list(await self.db.fetch(general[0], *general[1]))
        return await self.rows(sql)

    def witness(self, proof: str, file: str) -> Witness:
        return witness.like_asyncpg(self.raw)

    def is_left_open(self) -> bool:
        is_ours = self.raw is self.db and asyncio._get_running_loop() is self._loop
        return is_ours and self.db.is_in_transaction() and self.db._top_xact is None


class SqlAlchemy(Driver):
    def __init__(self, db: Any) -> None:
        self.is_sqlite = _is_sqlite(db.dialect.name)
        if not db.in_transaction():
            db.begin()
        super().__init__(db, db.connection.driver_connection)
        self.is_bound_to_thread = isinstance(self.raw, sqlite3.Connection)

    def joins_a_transaction(self) -> bool:
        return _joins_a_transaction(self.db.connection.dbapi_connection)

    async def rows(self, sql: str) -> Rows:
        result = self.db.exec_driver_sql(sql)
        return list(result) if result.returns_rows else []

    def witness(self, proof: str, file: str) -> Witness:
        raw, engine = self.raw, self.db.engine
        if _is_from(raw, "psycopg"):
            return witness.like_psycopg(raw)
        if _is_from(raw, "asyncpg"):
            return witness.like_asyncpg(raw)
        if file and (isinstance(raw, sqlite3.Connection) or _is_from(raw, "aiosqlite")):
            return partial(witness.of_sqlite_file, file)
        if self.is_sqlite and not file:
            return partial(_seen_in_sqlite, getattr(raw, "_connection", raw), file)

        def seen_through_the_pool(sql: str) -> bool:
            with engine.connect() as connection:
                return connection.exec_driver_sql(sql).first() is not None

        return seen_through_the_pool


class Django(Driver):
    def __init__(self, db: Any) -> None:
        self.is_sqlite = _is_sqlite(db.vendor)
        db.ensure_connection()
        super().__init__(db, db.connection)

    def joins_a_transaction(self) -> bool:
        return bool(self.db.in_atomic_block)

    async def rows(self, sql: str) -> Rows:
        return _django_rows(self.db, sql)

    def witness(self, proof: str, file: str) -> Witness | None:
        # A `TestCase` never commits, and stands in for a commit by keeping what was written.
        if self.db.atomic_blocks[0]._from_testcase:
            return None
        # `django.db.connection` is a proxy, which leads elsewhere on another thread.
        copy, db, seen = self.db.copy, self.db, list[object]()

        def look() -> None:
            """Django calls this even if PostgreSQL answered the commit with a rollback."""
            with contextlib.suppress(Exception):
                seen.extend(_django_rows(db, proof))

        def is_seen(sql: str) -> bool:
            if seen or (self.is_sqlite and not file):
                return bool(seen)
            with contextlib.closing(copy()) as other:
                return bool(_django_rows(other, sql))

        db.on_commit(look)
        return is_seen


def sync_driver(db: Any) -> Driver | None:
    if isinstance(db, sqlite3.Connection):
        return Sqlite(db)
    if _is_from(db, "psycopg") and hasattr(db, "autocommit"):
        return Psycopg(db)
    if _is_from(db, "sqlalchemy.orm"):
        return SqlAlchemy(db.connection())
    if _is_from(db, "sqlalchemy") and hasattr(db, "exec_driver_sql"):
        return SqlAlchemy(db)
    if _is_from(db, "django") and hasattr(db, "in_atomic_block"):
        return Django(db)
    return None


def async_driver(db: Any) -> type[Driver] | None:
    if _is_from(db, "psycopg") and hasattr(db, "__aenter__") and hasattr(db, "autocommit"):
        return AsyncPsycopg
    if _is_from(db, "asyncpg") and hasattr(db, "is_in_transaction"):
        return Asyncpg
    return None


def is_async_sqlalchemy(db: Any) -> bool:
    return _is_from(db, "sqlalchemy.ext.asyncio") and hasattr(db, "run_sync")


def _is_from(db: object, package: str) -> bool:
    kind: type = type(db)
    return _descends_from(kind, package)


@lru_cache
def _descends_from(kind: type, package: str) -> bool:
    return any(f"{base.__module__}.".startswith(f"{package}.") for base in kind.__mro__)


def _is_sqlite(dialect: str) -> bool:
    if dialect not in ("sqlite", "postgresql"):
        raise Error(f"`once` works with SQLite and PostgreSQL, not {dialect}")
    return dialect == "sqlite"


def _joins_a_transaction(db: Any) -> bool:
    """Whether the next statement is known to wait for a commit. Of a strange driver, it is not."""
    # SQLAlchemy wraps an async driver in an adapter, which may alone know of autocommit.
    driver = getattr(db, "driver_connection", db)
    autocommit = getattr(db, "autocommit", None)
    if hasattr(driver, "in_transaction"):
        begins_by_itself = autocommit is not True and driver.isolation_level is not None
        return bool(driver.in_transaction or begins_by_itself)
    has_begun = getattr(getattr(driver, "info", None), "transaction_status", False)
    return autocommit is False or bool(has_begun)


def _sqlite_rows(db: sqlite3.Connection, sql: str) -> Rows:
    with contextlib.closing(db.cursor()) as cursor:
        cursor.row_factory = None
        return cursor.execute(sql).fetchall()


def _django_rows(db: Any, sql: str) -> Rows:
    with db.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall()) if cursor.description else []


def _seen_in_sqlite(db: sqlite3.Connection, file: str, sql: str) -> bool:
    """Its own connection comes first, as no other sees a database that is in memory or locked."""
    try:
        if not db.in_transaction:
            return bool(_sqlite_rows(db, sql))
        if not file:
            return False
    except sqlite3.ProgrammingError:
        # It is closed, or another thread's. What was in memory can then not be asked about.
        if not file:
            return True
    return witness.of_sqlite_file(file, sql)
