import asyncio
import gc
import json
import logging
import os
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import uvloop
from pyrig import (
    ROOT,
    SECRET,
    command,
    event,
    holding_the_write_lock,
    json_lines,
    serving_rust,
    until,
)

import oncehook
from oncehook import _settings, testing
from oncehook.testing import deliver

CONFIG = """
listen = "127.0.0.1:0"
store = "data/inbox.db"
[workers]
name = "from-the-file"
[sources.billing]
provider = "stripe"
secrets = [{ env = "STRIPE_WEBHOOK_SECRET" }]
"""


def areceive(source, signed):
    return source.areceive(signed.body, signed.headers)


def test_a_repeat_gets_the_first_answer_and_a_refusal_is_a_reply(billing):
    first, again = deliver(billing, event()), deliver(billing, event())
    assert (first.outcome, first.status, again.outcome) == ("accepted", 202, "duplicate")
    assert again.headers["X-Correlation-ID"] == first.correlation_id
    assert again.headers.get("idempotent-replayed") == "true"
    conflict = deliver(billing, event(amount=2))
    assert (conflict.status, json.loads(conflict.body)["code"]) == (409, "conflict")
    assert billing.receive(b"x" * (26 << 20), {}).outcome == "body_too_large"
    assert billing.receive(b"\xff", {"Stripe-Signature": "☃"}).outcome == "malformed_signature"


def test_python_names_every_setting_of_the_config_file():
    source = (ROOT / "crates/config/src/source/mod.rs").read_text()
    fields = source.partition("pub struct SourceSettings {")[2].partition("\n}")[0]
    ours = {"provider", "secrets", "tenant_secrets", *_settings.SourceSettings.__annotations__}
    assert ours == set(re.findall(r"(\w+): Option", fields))


def test_settings_take_pythons_own_types(inbox, tmp_path):
    (tmp_path / "schema.json").write_text('{"required": ["amount"]}')
    source = inbox.source(
        "strict",
        provider="stripe",
        secrets=(SECRET,),
        scopes={"acct_1"},
        schema={"invoice.*": tmp_path / "schema.json"},
        tolerance=timedelta(minutes=1),
        keep_bodies=timedelta(days=7),
        keep_keys=timedelta(days=3650),
        max_body="1KiB",
        accept_status=204,
    )
    assert deliver(source, event("a", account="acct_1", amount=1)).status == 204
    assert deliver(source, event("b", account="acct_2", amount=1)).outcome == "scope_denied"
    assert deliver(source, event("c", account="acct_1")).outcome == "schema_violation"
    assert deliver(source, event("d", padding="x" * 1024)).outcome == "body_too_large"


def test_a_source_that_failed_to_start_leaves_its_name_free(inbox):
    with pytest.raises(oncehook.ConfigError, match="accept_status"):
        inbox.source("billing", provider="stripe", secrets=SECRET, accept_status=404)
    assert deliver(inbox.source("billing", provider="stripe", secrets=SECRET)).status == 202
    with pytest.raises(oncehook.ConfigError, match="already"):
        inbox.source("billing", provider="stripe", secrets=SECRET)


def test_a_store_that_cannot_be_used_has_its_own_error(folder):
    (folder / "notes.txt").write_text("not a database" * 100)
    with pytest.raises(oncehook.StoreError) as raised:
        oncehook.Inbox("notes.txt").open()
    assert not raised.value.retryable
    with pytest.raises(oncehook.ConfigError, match=r"absent\.toml"):
        oncehook.Inbox.from_config("absent.toml")


def test_a_closed_inbox_answers_503(inbox, billing):
    inbox.close()
    assert deliver(billing).status == 503
    with pytest.raises(oncehook.StoreError):
        inbox.list()


def test_python_and_the_command_share_an_inbox_through_one_file(folder):
    (folder / "data").mkdir()
    (folder / "oncehook.toml").write_text(CONFIG)
    with oncehook.Inbox.from_config() as inbox, serving_rust(folder) as server:
        billing, ours, theirs = inbox.sources["billing"], event("evt_py"), event("evt_rust")
        assert deliver(billing, ours).outcome == "accepted"
        assert not server.send("/hooks/billing", theirs).is_repeat
        assert server.send("/hooks/billing", ours).is_repeat
        assert deliver(billing, theirs).outcome == "duplicate"
        assert command("inbox", "show", "billing", "evt_py", "--body").encode() == ours.body
        assert inbox.payload("billing", "evt_rust").body == theirs.body
        billing.on("*")(lambda event: None)
        assert inbox.drain() == 2
        assert inbox.show("billing", "evt_py").revisions[0].attempts[0].worker == "from-the-file"
    listed = json_lines(command("inbox", "list", "--all", "--json"))
    assert [line["state"] for line in listed] == ["delivered"] * 2


@pytest.fixture
def locked(tmp_path):
    """A source whose store is locked by another process, and what unlocks it."""
    with oncehook.Inbox(tmp_path / "inbox.db") as inbox:
        source = inbox.source("billing", provider="stripe", secrets=SECRET)
        deliver(source, event("evt_warm"))
        with holding_the_write_lock(tmp_path / "inbox.db") as unlock:
            yield inbox, source, unlock


def test_waiting_callers_hold_neither_the_gil_nor_the_loop_nor_a_thread_each(locked):
    inbox, source, unlock = locked

    async def main():
        threads = len(os.listdir("/proc/self/task"))
        calls = [asyncio.create_task(areceive(source, event(f"evt_{n}"))) for n in range(200)]
        blocked = asyncio.create_task(asyncio.to_thread(deliver, source, event("evt_sync")))
        await asyncio.sleep(0.1)
        assert not any(call.done() for call in [*calls, blocked])
        assert len(os.listdir("/proc/self/task")) < threads + 10
        unlock()
        return await asyncio.gather(*calls, blocked)

    assert {reply.outcome for reply in asyncio.run(main())} == {"accepted"}
    assert len(inbox.list()) == 202


def test_a_cancelled_areceive_harms_nothing_even_if_its_loop_is_gone(locked, caplog):
    inbox, source, unlock = locked

    async def give_up(event_id):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(areceive(source, event(event_id)), 0.05)

    async def give_up_and_go_on():
        await give_up("evt_2")
        unlock()
        return await areceive(source, event("evt_2"))

    asyncio.run(give_up("evt_1"))
    assert asyncio.run(give_up_and_go_on()).outcome == "duplicate"
    assert [record.event_id for record in inbox.list()] == ["evt_2", "evt_1", "evt_warm"]
    assert not caplog.records


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_loops_on_many_threads_get_their_own_replies_and_leak_no_descriptor(billing, run):
    def own_reply(number):
        signed = event(f"evt_{number}")
        call = billing.areceive(signed.body, {**signed.headers, "X-Correlation-Id": str(number)})
        return run(call).correlation_id

    own_reply(-1)
    descriptors = len(os.listdir("/proc/self/fd"))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(own_reply, range(60))) == [str(number) for number in range(60)]
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) < descriptors + 20


def test_an_inbox_that_is_dropped_closes_its_file(tmp_path):
    inbox = oncehook.Inbox(tmp_path / "inbox.db")
    source = inbox.source("billing", provider="stripe", secrets=SECRET)
    del inbox
    assert deliver(source).outcome == "accepted"
    del source
    gc.collect()
    until(lambda: str(tmp_path) not in str(open_files()), "the file to be closed")


def open_files():
    return [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]


def test_listing_filters_and_pages(inbox, billing, oncehook_clock):
    async def fill():
        await asyncio.gather(*(areceive(billing, event(f"evt_{n}")) for n in range(1005)))

    asyncio.run(fill())
    oncehook_clock.advance(100)
    deliver(billing, event("evt_late", "charge.failed"))
    assert len(inbox.list()) == 1006
    newest = inbox.list(limit=1001)
    assert (len(newest), newest[0].event_id) == (1001, "evt_late")
    for conditions in (
        {"type": "charge.*"},
        {"search": "evt_late"},
        {"since": oncehook_clock.now() - timedelta(seconds=1)},
    ):
        (record,) = inbox.list(source="billing", state="accepted", **conditions)
    assert abs(record.received_at - oncehook_clock.now()) < timedelta(seconds=1)
    assert (record.finished_at, "body" in record.coverage) == (None, True)
    assert inbox.stats()[0].states["accepted"] == 1006
    with pytest.raises(oncehook.ConfigError, match="terminal_failure"):
        inbox.list(state="dead")


def test_an_operator_can_retry_release_erase_and_prune(inbox, billing, oncehook_clock):
    seen = []

    @billing.on("*")
    def handle(event):
        seen.append((event.id, event.revision))
        if event.attempt == 1 and event.id == "evt_2":
            raise oncehook.PermanentFailure

    for signed in (event(), event(amount=2), event("evt_2")):
        deliver(billing, signed)
    inbox.drain()
    (entry,) = inbox.quarantine()
    assert inbox.quarantined_payload(entry.number).body == event(amount=2).body
    assert inbox.release(entry.number, reason="checked", actor="ops").revision == 2
    assert (inbox.retry_matching(dry_run=True), inbox.retry_matching()) == (1, 1)
    inbox.drain()
    inbox.retry("billing", "evt_2")
    inbox.drain()
    assert sorted(seen) == [("evt_1", 1), ("evt_1", 2), *[("evt_2", 1)] * 3]
    assert inbox.payload("billing", "evt_1", revision=1).body == event().body

    assert inbox.erase("billing", "evt_1") == 2
    with pytest.raises(oncehook.NotAllowed):
        inbox.retry("billing", "evt_1")
    with pytest.raises(oncehook.NotFound):
        inbox.show("billing", "evt_absent")
    oncehook_clock.advance(timedelta(days=2))
    assert inbox.prune(older_than=timedelta(days=1)).bodies == 1
    assert deliver(billing, event("evt_2", signer=billing.verifier)).outcome == "duplicate"
    released = inbox.audit()[-1]
    assert (released.action, released.actor, released.reason) == ("release", "ops", "checked")
    inbox.check_health()


def test_rusts_records_arrive_at_the_loggers_level_with_their_fields(billing, caplog):
    deliver(billing, event("evt_quiet"))
    assert not caplog.records
    caplog.set_level(logging.INFO, "oncehook")
    deliver(billing, event("evt_\x1b[2J\n", card="4242"))
    asyncio.run(areceive(billing, event("evt_quiet")))
    accepted, duplicate = caplog.records
    assert (accepted.name, accepted.levelname) == ("oncehook", "INFO")
    assert (accepted.oncehook["source"], duplicate.oncehook["outcome"]) == ("billing", "duplicate")
    assert accepted.getMessage().isprintable()
    assert not any(word in caplog.text for word in ("4242", SECRET, "v1="))


def test_fixture_files_are_read_and_signed_afresh(inbox, billing, tmp_path):
    file = tmp_path / "old.jsonl"
    old = event("evt_old", now=1_700_000_000)
    line = {"headers": old.headers, "body": old.body.decode(), "now": 1_700_000_000}
    file.write_text(json.dumps(line) + "\r\n", encoding="utf-8-sig")
    (fixture,) = testing.load_fixtures(file)
    assert fixture.now == datetime.fromtimestamp(1_700_000_000, UTC)
    assert billing.receive(fixture.body, fixture.headers).outcome == "stale_timestamp"
    assert billing.verifier.verify(fixture.body, fixture.headers, now=fixture.now)
    assert deliver(billing, fixture.signed_for(billing.verifier)).outcome == "accepted"
    file.write_text("\n{broken\n")
    with pytest.raises(oncehook.ConfigError, match=r"old\.jsonl:2"):
        testing.load_fixtures(file)
