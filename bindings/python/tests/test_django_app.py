"""`oncehook.django` in a real project, whose own tests are in apps/django_project/shop."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest
from pyrig import (
    PATIENCE,
    ROOT,
    TESTS,
    django_database,
    event,
    serving,
    stopping,
    until,
)

import oncehook
from oncehook.testing import make_event


def python(*arguments, code=0):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=5 * PATIENCE
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def manage(line, *, code=0):
    return python("manage.py", *line.split(), code=code)


@pytest.fixture
def project(folder):
    shutil.copytree(TESTS / "apps/django_project", folder, dirs_exist_ok=True)
    return folder


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, project, monkeypatch):
    """Connects to the project's real database."""
    if request.param == "sqlite":
        return lambda: closing(sqlite3.connect(project / "db.sqlite3"))
    url = request.getfixturevalue("postgres")
    options = {"connect_timeout": 60, "server_side_binding": True, "assume_role": "postgres"}
    monkeypatch.setenv("DATABASE", json.dumps(django_database(url) | {"OPTIONS": options}))
    return lambda: psycopg.connect(url)


def has_an_inbox(project, database):
    with database() as db:
        if isinstance(db, psycopg.Connection):
            return bool(db.execute("SELECT FROM pg_namespace WHERE nspname ~ 'oncehook'").rowcount)
    return bool(list(project.glob("*oncehook*")))


def test_djangos_runner_leaves_the_real_store_alone_in_parallel_too(project, database):
    out = manage("test --noinput --parallel 2")
    assert ("Ran 21 tests" in out, "made a new" in out) == (True, False)
    # With no database to make, the settings go on naming the real one.
    assert "Ran 2 tests" in manage("test --noinput -k test_an_event_is_new")
    assert not has_an_inbox(project, database)


def test_pytest_leaves_the_real_store_alone_in_parallel_too(project, database):
    arguments = "-p oncehook.testing.plugin --ds mysite.settings -n 2 shop/with_pytest.py"
    assert "4 passed" in python("-m", "pytest", *arguments.split(), "shop/tests.py::WithNoDatabase")
    assert not has_an_inbox(project, database)


def test_the_migration_adopts_earlier_markers_and_the_commands_find_the_store(project, database):
    paid = make_event({"id": "evt_1"})
    with database() as db, db:
        assert oncehook.once(db, paid)
    manage("migrate")
    assert has_an_inbox(project, database)
    script = """
from django.core.management import call_command
from oncehook.django.models import Completion
from shop.webhooks import Payment, billing
call_command("makemigrations", check=True)
print("kept", Completion.objects.filter(completed_at__year__gt=2000).count())
billing.admit(b'{"invoice": "in_2"}', id="evt_2", type="invoice.paid")
call_command("oncehook", "drain")
print("booked", Payment.objects.get().invoice, flush=True)
call_command("oncehook", "inbox", "list", "--state", "delivered")
call_command("flush", interactive=False)
print("left", Completion.objects.count())
"""
    out = python("manage.py", "shell", "-c", script)
    assert re.search(r"kept 2\nattempts: 1\nbooked in_2\n.*evt_2.*left 0\n", out, re.DOTALL), out


def test_check_needs_no_database_until_it_is_asked_to(project, cluster, monkeypatch):
    absent = django_database(cluster + "absent") | {"PASSWORD": "p@ss word&="}
    monkeypatch.setenv("DATABASE", json.dumps(absent))
    assert "no issues" in manage("check")
    for line in ("check --tag oncehook --database default", "oncehook work"):
        failure = manage(line, code=1)
        assert ('"absent" does not exist' in failure, "p@ss" in failure) == (True, False)


def test_checks_name_each_mistake(project, monkeypatch):
    sources = {
        "billing": {"provider": "stripe", "secrets": "whsec_a", "ignore": ["x"]},
        "calls": {"provider": "twilio", "secrets": "a", "mark_unhandled_unsupported": True},
        "repos": {"provider": "github", "tenant_secrets": "shop.nowhere"},
    }
    monkeypatch.setenv(
        "ONCEHOOK", json.dumps({"SOURCES": sources, "STORE": "db.sqlite3", "worker": 1})
    )
    (project / "shop/webhooks.py").unlink()
    (project / "mysite/urls.py").write_text("urlpatterns = []")
    found = re.findall(r"(\S+): \(oncehook\.(\w+)\)", manage("check", code=1))
    assert set(found) == {
        *[("?", "E001"), ("?", "E003"), ("repos", "E004"), ("calls", "E005")],
        *[(name, "W001") for name in sources],
        *[("calls", "W002"), ("repos", "W002")],
    }


def test_a_missing_secret_or_store_is_named(project, monkeypatch):
    monkeypatch.setenv("DATABASE", json.dumps({"NAME": ":memory:"}))
    assert "(oncehook.E002) ONCEHOOK['STORE'] is needed" in manage("check", code=1)
    monkeypatch.delenv("STRIPE_WEBHOOK_SECRET")
    last_line = manage("check", code=1).splitlines()[-1]
    assert re.search(r"ONCEHOOK\['SOURCES'\]\['billing'\].*STRIPE_WEBHOOK_SECRET", last_line)


def test_the_quick_start_books_each_payment_once_in_a_new_project(folder):
    page = (
        (ROOT / "docs/how-to/django.md")
        .read_text()
        .partition("## Quick start")[2]
        .partition("\n## ")[0]
    )
    additions = re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL)
    assert sum(len(text.splitlines()) for _, text in additions) <= 20
    python("-m", "django", "startproject", "mysite", ".")
    shutil.copytree(TESTS / "apps/django_project/shop", "shop", ignore=lambda *_: ["webhooks.py"])
    for file, text in [("mysite/settings.py", 'INSTALLED_APPS += ["shop"]\n'), *additions]:
        with open(file, "a") as opened:
            opened.write(text)
    manage("migrate")

    with serving("preload", "mysite.wsgi", folder, "-w", "2") as server:
        paid = event(data={"object": {"id": "in_1"}})
        answers = [server.send("/hooks/billing", paid) for _ in range(3)]
        assert [(it.status, it.is_repeat) for it in answers] == [(202, False), *[(202, True)] * 2]
        assert server.send("/hooks/billing", paid, body=b"{}").status == 401
        url = server.url("/hooks/billing")
        manage(f"oncehook replay --source billing --type invoice.paid --to {url}")

    arguments = [
        "manage.py",
        "oncehook",
        "work",
        "--concurrency",
        "2",
        "--settings=mysite.settings",
    ]
    worker = subprocess.Popen([sys.executable, *arguments], start_new_session=True)
    with stopping(worker), oncehook.Inbox("db.oncehook.db") as inbox:
        until(lambda: len(inbox.list(state="delivered")) == 2)
    assert worker.returncode == 0

    manage("oncehook inbox retry billing evt_1")
    assert manage("oncehook drain") == "attempts: 1\n"
    with closing(sqlite3.connect("db.sqlite3")) as db:
        assert [row[0] for row in db.execute("SELECT invoice FROM shop_payment")].count("in_1") == 1
