"""`atomic="ALIAS"`, in a process of its own, since Django is configured only once."""

import subprocess
import sys

from pyrig import PATIENCE

PROGRAM = """
import django, oncehook, pytest
from django.conf import settings
from django.db import connections

engine = "django.db.backends.sqlite3"
databases = {name: {"ENGINE": engine, "NAME": f"{name}.db"} for name in ("default", "books")}
settings.configure(DATABASES=databases)
django.setup()


def rows(alias, sql):
    with connections[alias].cursor() as cursor:
        cursor.execute(sql)
        return [row[0] for row in cursor.fetchall()]


for alias in databases:
    rows(alias, "CREATE TABLE attempts (number INTEGER)")

with oncehook.Inbox("oncehook.db") as inbox:
    billing = inbox.source("billing", provider="stripe", secrets=["whsec_a"])
    with pytest.raises(oncehook.ConfigError, match="DATABASES has no 'boks'"):
        billing.on("other", atomic="boks")(lambda event: None)

    @billing.on("invoice.paid", atomic="books")
    def book(event):
        for alias in databases:
            rows(alias, f"INSERT INTO attempts VALUES ({event.attempt})")
        if event.attempt == 1:
            raise oncehook.RetryLater(after=0)

    billing.admit(b"{}", id="evt_1", type="invoice.paid")
    assert inbox.drain() == 2
    inbox.retry("billing", "evt_1")
    assert inbox.drain() == 1
    assert [it.state for it in inbox.list()] == ["delivered"]

has_markers = "SELECT count(*) FROM sqlite_master WHERE name = 'oncehook_completions'"
for alias in databases:
    print(alias, rows(alias, "SELECT number FROM attempts"), rows(alias, has_markers))
"""


def test_the_marker_and_the_transaction_are_in_the_named_database_alone(folder):
    out = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True, timeout=PATIENCE)
    assert out == "default [1, 2] [0]\nbooks [2] [1]\n"
