"""The programs in examples/python, run as the docs say."""

import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from pyrig import PATIENCE, ROOT, command, event, json_lines, serving, stopping, until

import oncehook

EXAMPLES = ROOT / "examples/python"
KEYS = ("--provider", "stripe", "--secret-env", "STRIPE_WEBHOOK_SECRET")


def handled(text):
    # Handlers on two threads can print into one line.
    return sorted(re.findall(r"evt_\d+(?=\s|handled|invoice)", text))


def test_fastapi_stores_answers_and_handles_each_event_once(folder):
    shutil.copy(EXAMPLES / "fastapi_app.py", folder)
    with serving("uvicorn", "fastapi_app:app", folder) as server:
        first, again = (server.send("/hooks/stripe", event()) for _ in range(2))
        assert (first.status, first.is_repeat) == (202, False)
        assert (again.status, again.is_repeat) == (202, True)
        assert server.send("/hooks/stripe", event("evt_2"), body=b"{}").status == 401
        until(lambda: "handled invoice.paid evt_1" in server.log())
        command("check", server.url("/hooks/stripe"), *KEYS, "--deadline", "60s", "--strict")
    assert handled(server.log()) == ["evt_1"]
    assert "Application shutdown complete" in server.log()


def test_four_preloaded_workers_accept_and_a_worker_process_handles(folder):
    shutil.copy(EXAMPLES / "flask_app.py", folder)
    ids = [f"evt_{number}" for number in range(30)]
    with serving("preload", "flask_app:app", folder) as server, ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda id: server.send("/hooks/stripe", event(id)), ids * 3))
        assert {answer.status for answer in answers} == {202}
        assert sum(not answer.is_repeat for answer in answers) == len(ids)
        command("check", server.url("/hooks/stripe"), *KEYS, "--deadline", "60s", "--strict")

    def states():
        listed = command("inbox", "--store", "oncehook.db", "list", "--all", "--json")
        return {line["state"] for line in json_lines(listed)}

    with open("worker.log", "w") as log:
        worker = subprocess.Popen(
            [sys.executable, "flask_app.py"], stdout=log, start_new_session=True
        )
    with stopping(worker):
        until(lambda: states() == {"delivered"})
    assert worker.wait(PATIENCE) == 0
    assert handled((folder / "worker.log").read_text()) == sorted(ids)


def test_the_tenants_app_connects_rotates_and_disconnects_its_customers(folder, monkeypatch):
    shutil.copy(EXAMPLES / "tenants_app.py", folder)
    monkeypatch.setenv("ADMIN_TOKEN", "example")
    with (
        serving("uvicorn", "tenants_app:app", folder) as server,
        httpx.Client(
            base_url=server.url("/customers/"), timeout=PATIENCE, trust_env=False
        ) as admin,
    ):
        assert admin.put("acme").status_code == 401
        admin.headers["Authorization"] = "Bearer example"

        def connect(name):
            return oncehook.Verifier("github", secrets=admin.put(name).json()["secret"])

        def send(name, github, event_type="ping"):
            signed = github.sign({"for": name}, event_type=event_type, event_id=event_type)
            return server.send(f"/hooks/github/{name}", signed).status

        acme, bolt = connect("acme"), connect("bolt")
        assert [send("acme", acme), send("acme", acme), send("bolt", bolt)] == [202] * 3
        assert [send("bolt", acme), send("nobody", acme)] == [401] * 2
        for name in ("acme", "bolt"):
            assert until(lambda name=name: admin.get(f"{name}/activity").json()) == ["ping"]

        rotated = connect("acme")
        admin.delete("bolt")
        assert [send("acme", acme), send("bolt", bolt), send("acme", rotated)] == [401, 401, 202]


@pytest.mark.parametrize("name", ["fastapi_app", "flask_app"])
def test_the_docs_show_these_very_programs_of_at_most_twenty_lines(name):
    source = (EXAMPLES / f"{name}.py").read_text()
    assert f"```python\n{source}```" in (ROOT / "docs/how-to/python.md").read_text()
    assert len(source.splitlines()) <= 20
