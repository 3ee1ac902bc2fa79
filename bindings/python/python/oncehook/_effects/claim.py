"""One call of `once`: the marker that it wrote or found, and what became of its transaction."""

import asyncio
import contextlib
import sqlite3
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from .. import _native
from .._errors import EffectError
from .._native import Marking
from .drivers import Driver, Rows
from .witness import SharedWitness, Witness

T = TypeVar("T")

_NEEDS_TRANSACTION = (
    "`once` needs an open transaction. A marker that commits alone would make a rerun "
    "skip work that was never done"
)
_LEFT_OPEN = (
    "the transaction with the event's marker was left open, so it was rolled back. Commit it. In "
    "psycopg, connect with autocommit=True: after an earlier statement, `db.transaction()` is only "
    "a savepoint"
)
_NOT_COMMITTED = (
    "the event's marker did not commit. Either its transaction is still open, so commit it before "
    f"the handler returns, or {Marking.ROLLED_BACK}"
)
_UNDEFINED_TABLE, _IN_FAILED_TRANSACTION = "42P01", "25P02"


def at_once(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never waits, as one with only sync drivers does not."""
    try:
        work.send(None)
    except StopIteration as ended:
        result: T = ended.value
        return result
    raise AssertionError("a sync driver waited")


class Claim:
    def __init__(self, driver: Driver, marking: Marking) -> None:
        self.driver = driver
        self.marking = marking
        self.thread = threading.get_ident()
        self.is_writing = True
        self.file = ""
        self.proof: str | None = None
        self._witness: Witness | None = None
        self._sync_level = 0

    async def write(self, after_survey: Callable[[], Awaitable[None]] | None = None) -> None:
        driver, marking = self.driver, self.marking
        if not driver.joins_a_transaction():
            raise EffectError(_NEEDS_TRANSACTION)
        if driver.is_sqlite and not driver.raw.in_transaction:
            for guard in Marking.SQLITE_GUARDS:
                await driver.rows(guard)
        while sql := marking.statement():
            try:
                rows = await driver.marking_rows(marking, sql)
            except Exception as error:
                if not marking.recover(str(error)):
                    raise
                continue
            is_new = marking.transaction is None
            marking.advance(_as_text(rows))
            if after_survey and is_new and marking.transaction:
                await after_survey()
        if driver.is_sqlite:
            self.file = _as_text(await driver.rows("PRAGMA database_list"))[0][2]
            self._sync_level = (await driver.rows("PRAGMA synchronous"))[0][0]
        self.proof = marking.proof()

    def choose_witness(self) -> None:
        """While the connection is still the handler's, and open."""
        if self.proof:
            self._witness = self.driver.witness(self.proof, self.file)

    async def end_if_left_open(self, *, may_commit: bool) -> str | None:
        """Ends the marker's transaction if nothing else will, and gives the fault if that was one.

        After a mere SELECT, psycopg's `with db.transaction()` is a savepoint. Then all that the
        transaction holds is this handler's, and the handler took it for committed.
        """
        driver, marking = self.driver, self.marking
        # One that is closed, or another thread's, raises.
        with contextlib.suppress(Exception):
            if not driver.is_left_open():
                return None
            try:
                if not driver.is_sqlite:
                    found = _as_text(await driver.rows(Marking.POSTGRES_TRANSACTION))
                    if found != [[marking.transaction]] or not self.proof:
                        return None
                is_meant = may_commit and driver.is_in_block and marking.was_unwritten
                commit = bool(is_meant and self.proof and await driver.rows(self.proof))
                fault = None if commit else _LEFT_OPEN
            except Exception as error:
                if _code(error) not in (_UNDEFINED_TABLE, _IN_FAILED_TRANSACTION):
                    raise
                commit, fault = False, Marking.ROLLED_BACK
            await driver.end(commit=commit)
            return fault
        return None

    async def fault(self, *, may_block: bool) -> str | None:
        """Why the marker cannot be taken for committed and on disk, if it cannot."""
        witness, proof = self._witness, self.proof
        if witness is None or proof is None:
            return None
        is_here = self.driver.is_bound_to_thread and self.thread == threading.get_ident()
        try:
            if may_block or is_here:
                has_committed = self._look(witness, proof)
            elif isinstance(witness, SharedWitness):
                has_committed = await asyncio.wrap_future(witness.submit(proof))
            else:
                has_committed = await asyncio.to_thread(self._look, witness, proof)
        except Exception as error:
            # The first marker takes its table with it.
            if _code(error) == _UNDEFINED_TABLE:
                return _NOT_COMMITTED
            return (
                f"the check that the event's marker committed raised {type(error).__qualname__}. "
                "It needs a connection of its own, with the handler's address and login"
            )
        return None if has_committed else _NOT_COMMITTED

    def _look(self, witness: Witness, proof: str) -> bool:
        has_committed = witness(proof)
        if has_committed and self.file:
            _native.sync_sqlite(self.file, self._sync_level)
        return has_committed


def _as_text(rows: Rows) -> list[list[str]]:
    def text(cell: object) -> str:
        return cell.decode() if isinstance(cell, bytes) else "" if cell is None else str(cell)

    return [[text(cell) for cell in row] for row in rows]


def _code(error: BaseException) -> object:
    """PostgreSQL's code for an error, which Django and SQLAlchemy wrap."""
    cause = error.__cause__ or error
    if isinstance(cause, sqlite3.OperationalError) and str(cause).startswith("no such table"):
        return _UNDEFINED_TABLE
    return getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
