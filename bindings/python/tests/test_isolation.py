"""An application's own inbox under test: opened late, isolated, and drained loudly."""

import asyncio
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import psycopg
import pytest
from pyrig import PATIENCE, ROOT, SECRET, event

import oncehook
from oncehook.testing import deliver, isolated, make_event


def wired(store="real.db"):
    inbox = oncehook.Inbox(store)
    return inbox, inbox.source("billing", provider="stripe", secrets=SECRET)


def test_the_store_is_made_by_its_first_use_where_it_was_named(folder, monkeypatch):
    inbox, billing = wired()
    billing.consumer("analytics", rate="5/s").on("*")(print)
    billing.set_secrets(["whsec_new", SECRET])
    assert billing.asgi
    assert list(folder.iterdir()) == []
    (folder / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert deliver(billing).outcome == "accepted"
    assert (folder / "real.db").exists()
    inbox.close()


def test_an_inbox_that_was_closed_unused_stays_closed(folder):
    inbox, billing = wired()
    inbox.close()
    assert (deliver(billing).status, list(folder.iterdir())) == (503, [])


def test_a_wrong_address_stops_a_server_and_has_a_request_sent_again(cluster, postgres):
    with pytest.raises(oncehook.ConfigError, match="postgres://"):
        oncehook.Inbox("mysql://localhost/shop")
    inbox, billing = wired(f"{postgres}_later")

    async def serve():
        async with inbox.lifespan(None):
            pytest.fail("it started")

    starts = inbox.open, inbox.work, inbox.workers().__enter__, lambda: asyncio.run(serve())
    for start in starts:
        with pytest.raises(oncehook.Error, match="does not exist"):
            start()
    assert deliver(billing).status == 503

    with psycopg.connect(cluster, autocommit=True) as db:
        db.execute(f"CREATE DATABASE {postgres.removeprefix(cluster)}_later")
    assert deliver(billing).outcome == "accepted"
    inbox.close()


def test_each_block_has_the_apps_handlers_on_an_empty_store(folder):
    inbox, billing = wired()
    seen = []
    billing.on("*")(lambda event: seen.append(event.id))
    for _ in range(2):
        with isolated(inbox):
            assert deliver(billing, event()).outcome == "accepted"
            assert inbox.drain() == 1
            # As an app does when its lifespan ends.
            inbox.close()
    assert (seen, list(folder.iterdir())) == (["evt_1"] * 2, [])


def test_the_real_store_comes_back_with_its_clock_and_what_was_wired_meanwhile(folder):
    inbox, billing = wired()
    deliver(billing, event("evt_real"))
    with isolated(inbox) as clock:
        clock.advance(timedelta(days=1))
        assert (inbox.list(), deliver(billing).outcome) == ([], "accepted")
        with pytest.raises(oncehook.Rejected, match="timestamp"):
            billing.verifier.verify(event().body, event().headers)
        billing.on("*")(lambda event: None)
    assert deliver(billing, billing.verifier.sign({"id": "evt_2"})).outcome == "accepted"
    assert inbox.drain() == 2
    assert {record.event_id for record in inbox.list()} == {"evt_real", "evt_2"}
    inbox.close()


def test_the_fixture_covers_inboxes_that_a_factory_makes(folder, oncehook_isolated):
    (_, billing), (worker, _), (other, _) = wired(), wired(), wired("other.db")
    deliver(billing)
    assert (len(worker.list()), other.list(), list(folder.iterdir())) == (1, [], [])


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("error", [KeyError("total"), TimeoutError(), oncehook.RetryLater()])
def test_a_drain_can_raise_what_a_handler_raised_once_it_is_recorded(
    is_async, error, inbox, billing
):
    def fail(event):
        raise error

    async def afail(event):
        raise error

    billing.on("invoice.paid")(afail if is_async else fail)
    billing.on("*")(lambda event: None)
    deliver(billing, event("evt_1"))
    deliver(billing, event("evt_2", "other"))
    with pytest.raises(type(error), match=r"While handling <Event .evt_1") as raised:
        asyncio.run(inbox.adrain(raise_errors=True)) if is_async else inbox.drain(raise_errors=True)
    assert raised.value is error
    assert [record.event_id for record in inbox.list(state="delivered")] == ["evt_2"]
    assert inbox.drain(raise_errors=True) == 0


def test_a_drain_also_raises_for_a_timeout(inbox, billing):
    billing.consumer("slow", timeout=0.01).on("stuck")(lambda event: asyncio.Event().wait())
    deliver(billing, event("evt_1", "stuck"))
    with pytest.raises(oncehook.Error, match="timeout"):
        inbox.drain(raise_errors=True)


def test_a_made_event_is_one_that_a_handler_and_once_take():
    paid = make_event({"id": "evt_1", "type": "invoice.paid"}, tenant="acme", attempt=3)
    assert (paid.id, paid.type, paid.tenant, paid.attempt) == ("evt_1", "invoice.paid", "acme", 3)
    assert paid.json()["id"] == "evt_1"
    raw = make_event(b"\xff", type="push", headers={"X-Shop": "a"}, consumer="analytics")
    assert (raw.body, raw.headers["x-shop"], raw.consumer) == (b"\xff", "a", "analytics")
    with closing(sqlite3.connect(":memory:")) as db, db:
        again = make_event(paid.json(), tenant="acme")
        runs = [oncehook.once(db, it) for it in (paid, again, make_event({}), make_event({}))]
    assert runs == [True, False, True, True]


def test_the_how_to_runs_against_the_quick_start(folder):
    page = (ROOT / "docs/how-to/test-python.md").read_text()
    (folder / "test_app.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)))
    shutil.copy(ROOT / "examples/python/fastapi_app.py", folder)
    plugins = "-p oncehook.testing.plugin -p no:django -p no:xdist -k not(bad_day)"
    arguments = [sys.executable, "-m", "pytest", *plugins.split()]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=5 * PATIENCE)
    assert "3 passed" in done.stdout, done.stdout
    assert not (folder / "oncehook.db").exists()
