"""An event that used `once` is delivered only if its marker committed."""

import asyncio
import contextlib
import sqlite3
import threading

import asyncpg
import psycopg
import pytest
from pyrig import PATIENCE, SECRET, django_database, event, run_program

import oncehook
from oncehook.testing import deliver, temporary_inbox

BOOK = "INSERT INTO ledger VALUES (1)"


@pytest.fixture
def ledger(postgres):
    """Counts the bookings that have committed."""
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("CREATE TABLE ledger (amount integer)")
        connection.execute(
            "CREATE TABLE names AS SELECT 1 AS name; CREATE UNIQUE INDEX ON names (name)"
        )
        yield lambda: connection.execute("SELECT count(*) FROM ledger").fetchone()[0]


def run(inbox, source, handler, events=1, **settings):
    """The state of each event, and the reasons of all that failed."""
    source.on("*")(handler)
    for number in range(events):
        deliver(source, event(f"evt_{number}"))
    inbox.drain(**settings)
    revisions = [inbox.show(source.name, f"evt_{n}").revisions[0] for n in range(events)]
    reasons = " ".join(one.attempts[-1].reason or "" for one in revisions)
    return [one.event.state for one in revisions], reasons


def test_a_block_that_a_select_made_into_a_savepoint_still_commits(
    inbox, billing, postgres, ledger
):
    def book(event):
        db.execute("SELECT 1")
        with db.transaction():
            if oncehook.once(db, event):
                db.execute(BOOK)

    with contextlib.closing(psycopg.connect(postgres)) as db:
        assert run(inbox, billing, book, 3) == (["delivered"] * 3, "  ")
        assert ledger() == 3


@pytest.mark.parametrize("slip", ["never commits", "catches an error", "rolls back"])
def test_a_marker_that_did_not_commit_fails_the_attempt(inbox, billing, postgres, ledger, slip):
    def book(event):
        with contextlib.closing(psycopg.connect(postgres)) as db:
            assert oncehook.once(db, event)
            db.execute(BOOK)
            if slip == "catches an error":
                with contextlib.suppress(psycopg.errors.UniqueViolation):
                    db.execute("INSERT INTO names VALUES (1)")
                db.commit()
            elif slip == "rolls back":
                db.rollback()

    states, reasons = run(inbox, billing, book, 2)
    assert (states, ledger()) == (["retrying"] * 2, 0)
    assert "marker did not commit" in reasons


def test_a_sqlite_transaction_that_is_left_open_fails_the_attempt(inbox, billing, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "app.db")) as db:
        states, reasons = run(inbox, billing, lambda event: oncehook.once(db, event))
        assert (states, db.in_transaction) == (["retrying"], False)
        assert "left open" in reasons


def test_handlers_that_share_a_connection_deliver_only_what_committed(
    inbox, billing, postgres, ledger
):
    together = threading.Barrier(2, timeout=PATIENCE)

    def book(event):
        with db.transaction():
            together.wait()
            try:
                if oncehook.once(db, event):
                    db.execute(BOOK)
            finally:
                together.wait()

    with contextlib.closing(psycopg.connect(postgres, autocommit=True)) as db:
        states, reasons = run(inbox, billing, book, 2, concurrency=2)
    assert states.count("delivered") == ledger() == 0
    assert "one connection at once" in reasons


def test_asyncpg_and_its_pool(inbox, billing, postgres, ledger, oncehook_clock):
    async def book(event):
        async with asyncpg.create_pool(postgres, min_size=1) as pool, pool.acquire() as db:
            with pytest.raises(oncehook.EffectError, match="open transaction"):
                await oncehook.aonce(db, event)
            async with db.transaction():
                if await oncehook.aonce(db, event):
                    await db.execute(BOOK)
                if event.attempt == 1:
                    with contextlib.suppress(asyncpg.UniqueViolationError):
                        await db.execute("INSERT INTO names VALUES (1)")

    assert (run(inbox, billing, book)[0], ledger()) == (["retrying"], 0)
    for _ in range(2):
        inbox.retry("billing", "evt_0")
        asyncio.run(inbox.adrain())
        assert (inbox.list()[0].state, ledger()) == ("delivered", 1)


def test_of_many_handlers_that_end_together_only_those_that_committed_are_delivered(
    inbox, billing, postgres, ledger
):
    events, slips = 12, ("evt_3", "evt_10")
    ended = []

    async def book(event):
        db = await asyncpg.connect(postgres)
        await db.execute("BEGIN")
        await oncehook.aonce(db, event)
        await db.execute(BOOK)
        await db.execute("ROLLBACK" if event.id in slips else "COMMIT")
        await db.close()
        ended.append(event.id)
        while len(ended) < events:
            await asyncio.sleep(0.01)

    states, _ = run(inbox, billing, book, events, concurrency=4 * events, timeout=PATIENCE)
    assert states == ["retrying" if f"evt_{n}" in slips else "delivered" for n in range(events)]
    assert ledger() == events - len(slips)


def test_an_error_caught_inside_djangos_atomic_block_fails_the_attempt(postgres, ledger, folder):
    run_program(f"""
        import contextlib
        from django.conf import settings
        from django.db import IntegrityError, connection, transaction
        settings.configure(DATABASES={{"default": {django_database(postgres)}}})

        @billing.on("*")
        def book(event):
            with transaction.atomic():
                if oncehook.once(connection, event):
                    connection.cursor().execute("{BOOK}")
                    if event.id == "slip":
                        with contextlib.suppress(IntegrityError):
                            connection.cursor().execute("INSERT INTO names VALUES (1)")

        for name in ("sound", "slip"):
            deliver(billing, event(name))
        inbox.drain()
        assert [one.state for one in inbox.list()] == ["retrying", "delivered"]
    """)
    assert ledger() == 1


def test_djangos_async_orm_recovers_from_a_lost_connection(postgres, folder):
    run_program(f"""
        import psycopg
        from asgiref.sync import sync_to_async
        from django.conf import settings
        from django.db import connection
        settings.configure(DATABASES={{"default": {django_database(postgres)}}})

        @billing.on("*")
        async def book(event):
            await sync_to_async(lambda: connection.cursor().execute("SELECT 1"))()

        for number in range(3):
            deliver(billing, event(f"evt_{{number}}"))
            inbox.drain()
            with psycopg.connect("{postgres}") as other:
                other.execute(
                    "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"
                    " WHERE datname = current_database() AND pid <> pg_backend_pid()"
                )
        assert [one.state for one in inbox.list()] == ["delivered"] * 3
    """)


def test_an_inline_view_whose_marker_did_not_commit_gets_a_500(inbox, billing, postgres):
    from werkzeug.test import Client

    def view(environ, start_response):
        with contextlib.closing(psycopg.connect(postgres)) as db:
            oncehook.once(db, oncehook.delivery(environ).event)
        start_response("200 OK", [])
        return []

    signed = event()
    answer = Client(billing.inline.wsgi(view)).post(data=signed.body, headers=signed.headers)
    assert (answer.status_code, inbox.stats()[0].inline_failures) == (500, 1)


@pytest.mark.parametrize(("services", "booked"), [((None, None), 1), (("mail", "books"), 2)])
def test_two_services_on_one_database_skip_nothing_in_silence(postgres, ledger, services, booked):
    for service in services:

        def book(event, service=service):
            with psycopg.connect(postgres) as db:
                if oncehook.once(db, event, service=service):
                    db.execute(BOOK)

        with temporary_inbox() as inbox:
            source = inbox.source("billing", provider="stripe", secrets=SECRET)
            states, reasons = run(inbox, source, book)
    assert (ledger(), states == ["delivered"]) == (booked, booked == 2)
    assert ("service=" in reasons) == (booked == 1)


def test_a_marker_without_a_note_still_stops_a_repeat(inbox, billing, postgres, ledger):
    def book(event):
        with psycopg.connect(postgres) as db:
            db.execute("CREATE TABLE oncehook_completions (idempotency_key text PRIMARY KEY)")
            db.execute("INSERT INTO oncehook_completions VALUES (%s)", [event.idempotency_key])
            db.commit()
            assert not oncehook.once(db, event)

    assert run(inbox, billing, book)[0] == ["delivered"]


def test_a_paused_handler_cannot_hold_its_marker_for_ever(inbox, billing, postgres):
    def book(event):
        with psycopg.connect(postgres) as db:
            oncehook.once(db, event)
            limit = db.execute("SHOW idle_in_transaction_session_timeout").fetchone()
            assert limit == ("1min",)

    assert run(inbox, billing, book)[0] == ["delivered"]
