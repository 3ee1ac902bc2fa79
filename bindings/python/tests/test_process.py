"""Forks, signals, exits and a second copy of SQLite."""

import contextlib
import signal
import subprocess
import sys

import pytest
from pyrig import PATIENCE, command, holding_the_write_lock, json_lines, program, run_program

import oncehook

pytestmark = pytest.mark.usefixtures("folder")

FORKS_UNDER_LOAD = """
    import itertools
    handled, stop, numbers = [], threading.Event(), itertools.count()
    billing.on("mine")(lambda event: handled.append(event.id))

    def flood():
        while not stop.is_set():
            assert deliver(billing, event(f"noise_{next(numbers)}", "noise")).status == 202

    def child(number):
        os.chdir("/")
        signed = event(f"child_{number}", "mine")
        assert asyncio.run(billing.areceive(signed.body, signed.headers)).outcome == "accepted"
        assert deliver(billing, event("parent", "other")).outcome == "duplicate"
        inbox.drain()
        assert handled == [f"child_{number}"]

    deliver(billing, event("parent", "other"))
    flooders = [threading.Thread(target=flood, daemon=True) for _ in range(2)]
    for number in range(6):
        if number == 3:
            [thread.start() for thread in flooders]
        if (pid := os.fork()) == 0:
            child(number)
            # A usual exit, which drops all that the child inherited.
            sys.exit()
        assert os.waitpid(pid, 0)[1] == 0
    stop.set()
    [thread.join() for thread in flooders]
    assert deliver(billing, event("last", "mine")).outcome == "accepted"
    inbox.drain()
    assert handled == ["last"]
    assert len(inbox.list()) == next(numbers) + 8
"""


def states():
    with oncehook.Inbox("oncehook.db") as inbox:
        return {record.event_id: record.state for record in inbox.list()}


def test_parent_and_children_all_work_after_forks_under_load():
    run_program(FORKS_UNDER_LOAD)
    assert states()["child_5"] == "delivered"


def test_the_same_holds_on_postgresql(postgres, monkeypatch):
    monkeypatch.setenv("STORE", postgres)
    run_program(FORKS_UNDER_LOAD)
    listed = json_lines(command("inbox", "--store", postgres, "list", "--all", "--json"))
    assert [line["state"] for line in listed if line["event_type"] == "mine"] == ["delivered"] * 7


def test_a_child_keeps_its_events_when_its_parent_closes_and_it_dies_abruptly():
    run_program("""
        deliver(billing, event("before"))
        with inbox.workers():
            if os.fork() == 0:
                deliver(billing, event("first"))
                open("opened", "w").close()
                until(lambda: os.path.exists("closed"))
                if os.fork() == 0:
                    os._exit(deliver(billing, event("grandchild")).status != 202)
                os._exit(os.wait()[1] or deliver(billing, event("second")).status != 202)
        until(lambda: os.path.exists("opened"))
        inbox.close()
        open("closed", "w").close()
        assert os.wait()[1] == 0
    """)
    assert set(states()) == {"before", "first", "second", "grandchild"}


def test_a_child_that_cannot_open_the_store_answers_503_until_it_can():
    run_program("""
        os.mkdir("data")
        source = oncehook.Inbox("data/inbox.db").source("a", provider="stripe", secrets=SECRET)
        if os.fork() == 0:
            os.rename("data", "away")
            assert deliver(source).outcome == "store_unavailable"
            os.rename("away", "data")
            assert deliver(source).outcome == "accepted"
            os._exit(0)
        assert os.wait()[1] == 0
    """)


def test_a_fork_behind_pythons_back_is_an_error_and_no_hang():
    out = run_program("""
        import ctypes
        if ctypes.PyDLL(None).fork() == 0:
            try:
                deliver(billing)
            except oncehook.Error as error:
                print(error)
            os._exit(0)
        os.wait()
    """)
    assert "lazy-apps" in out


@pytest.mark.parametrize(
    "intrusion",
    [
        "db = sqlite3.connect('oncehook.db'); list(db.execute('PRAGMA table_list')); db.close()",
        "open('oncehook.db', 'rb').close(); open('oncehook.db-shm', 'rb').close()",
    ],
)
def test_opening_the_inboxs_file_in_the_same_process_loses_nothing(intrusion):
    run_program(f"""
        import sqlite3, subprocess
        deliver(billing, event("before"))
        {intrusion}
        reader = "import sqlite3; sqlite3.connect('oncehook.db').execute('PRAGMA table_list')"
        subprocess.run([sys.executable, "-c", reader], check=True)
        for number in range(10):
            assert deliver(billing, event(f"evt_{{number}}")).status == 202
        os._exit(0)
    """)
    assert len(states()) == 11


def test_the_interpreter_exits_amid_calls_and_stuck_handlers():
    run_program("""
        import logging
        logging.basicConfig(level="INFO", filename="log")
        started = threading.Event()
        billing.on("*")(lambda event: (started.set(), time.sleep(1000)))
        inbox.workers(grace=1000).__enter__()

        def flood():
            while True:
                deliver(billing, event(os.urandom(8).hex()))

        async def aflood():
            while True:
                await billing.areceive(b"", {})

        for target in (flood, flood, lambda: asyncio.run(aflood())):
            threading.Thread(target=target, daemon=True).start()
        started.wait()
    """)
    assert "running" in states().values()


AMID_PYTHON_CODE = """
    import json
    from datetime import datetime, tzinfo
    from pyrig import stripe
    signed, inside, (gate, opener) = event(), threading.Event(), os.pipe()

    def stall(*_, read=os.read, **__):
        inside.set()
        read(gate, 1)

    def stalling(method, base=object):
        return type("Stalling", (base,), dict.fromkeys([method], stall))

    def stall_in(owner, name="__init__"):
        setattr(owner, name, stall)

    def verify(headers=signed.headers, **more):
        return stripe.verify(signed.body, headers, **more)

    def amid_an_error(call):
        try:
            raise KeyError
        except KeyError:
            call()

    class Late:
        def __del__(self, write=os.write, opener=opener, sleep=time.sleep):
            write(opener, b".")
            # Nothing tells that a thread has asked for the GIL. Too short a wait can only pass.
            sleep(0.1)
            write(1, b"woken")

    shops = inbox.source("shops", provider="stripe", tenant_secrets=stall)
    threading.Thread(target=lambda: {call}, daemon=True).start()
    inside.wait()
    # The interpreter lets go of this after it has begun to end daemon threads.
    sys.modules["late"] = Late()
"""


@pytest.mark.parametrize(
    "call",
    [
        "verify(stalling('items')())",
        "verify(stalling('__iter__')())",
        "verify(stall() for _ in 'x')",
        "verify(url=stalling('__str__')())",
        "verify(now=datetime(2026, 1, 1, tzinfo=stalling('utcoffset', tzinfo)()))",
        "(stall_in(json, 'loads'), verify().json())",
        "(stall_in(oncehook.Headers), event())",
        "(stall_in(oncehook.Rejected), amid_an_error(lambda: verify([])))",
        "(stall_in(oncehook.StoreError), amid_an_error(oncehook.Inbox('no/such.db').open))",
        "deliver(shops, signed, tenant='acme')",
        "deliver(shops, signed, tenant=stalling('__str__')())",
        "(inbox._native.before_use(stall), inbox.open())",
        "oncehook.testing.load_fixtures(stalling('__fspath__')())",
    ],
)
def test_the_interpreter_exits_while_python_code_runs_under_a_native_call(call):
    assert run_program(AMID_PYTHON_CODE.format(call=call)) == "woken"


WORKER = """
    @billing.on("*")
    def handle(event):
        print("started")
        until(lambda: os.path.exists("go"))

    deliver(billing, event())
    inbox.work({settings})
    print("stopped")
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_a_running_handler_finish(number, folder):
    with program(WORKER.format(settings="grace=1000")) as worker:
        assert worker.stdout.readline() == "started\n"
        worker.send_signal(number)
        (folder / "go").touch()
        out, err = worker.communicate(timeout=PATIENCE)
    assert out == "stopped\n"
    assert [line for line in err.splitlines() if not line.startswith("made a new")] == []
    assert (worker.returncode, states()) == (0, {"evt_1": "delivered"})


def test_a_signal_hands_a_stuck_handlers_event_back():
    with program(WORKER.format(settings="grace=0")) as worker:
        worker.stdout.readline()
        worker.terminate()
        assert worker.wait(PATIENCE / 2) == 0
    assert states() == {"evt_1": "retrying"}


def test_a_second_ctrl_c_does_not_wait_and_the_event_runs_again():
    with program(WORKER.format(settings="grace=1000, lease=0.3")) as worker:
        worker.stdout.readline()
        for _ in range(PATIENCE):
            worker.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                worker.wait(0.5)
        assert worker.returncode == -signal.SIGINT
    run_program("""
        billing.on("*")(lambda event: None)
        until(inbox.drain)
    """)
    assert states() == {"evt_1": "delivered"}


def test_ctrl_c_interrupts_a_receive_that_is_waiting():
    oncehook.Inbox("oncehook.db").close()
    source = """
        print("ready"), input()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            deliver(billing, event())
        except KeyboardInterrupt:
            print("interrupted")
        until(inbox.list)
    """
    with program(source) as child:
        child.stdout.readline()
        with holding_the_write_lock("oncehook.db"):
            print(file=child.stdin, flush=True)
            assert child.stdout.readline() == "interrupted\n"
        assert child.wait(PATIENCE) == 0
    assert states() == {"evt_1": "accepted"}


def test_the_package_imports_no_framework_and_runs_the_command():
    optional = "{'django', 'fastapi', 'flask', 'psycopg', 'pytest', 'sqlalchemy', 'starlette'}"
    run_program(f"assert not {optional} & sys.modules.keys()")
    run = [sys.executable, "-m", "oncehook"]
    version = subprocess.run([*run, "--version"], capture_output=True, text=True)
    assert version.stdout == f"oncehook {oncehook.__version__}\n"
    assert subprocess.run([*run, "no-such-command"], capture_output=True).returncode == 2


def test_a_handlers_process_pool_ends():
    run_program("""
        import multiprocessing

        @billing.on("*")
        def handle(event):
            with multiprocessing.get_context("fork").Pool(2) as pool:
                pool.apply_async(time.sleep, [1000])
                assert pool.map(abs, [-1]) == [1]
            os.kill(os.getpid(), signal.SIGTERM)

        deliver(billing, event())
        inbox.work(grace=1000)
    """)
    assert states() == {"evt_1": "delivered"}


@pytest.mark.parametrize("is_asked", [False, True])
def test_an_errors_text_is_logged_only_when_asked(is_asked, monkeypatch):
    monkeypatch.setenv("ONCEHOOK_LOG_ERROR_TEXT", str(int(is_asked)))
    source = """
        @billing.on("*")
        def handle(event):
            try:
                int(event.json()["card"])
            except ValueError as error:
                raise ExceptionGroup(event.json()["card"], [error])

        deliver(billing, event(card="4242" + "x"))
        inbox.drain()
    """
    with program(source) as child:
        log = child.communicate(timeout=PATIENCE)[1]
    assert ("in handle" in log, "ValueError" in log, "4242x" in log) == (True, True, is_asked)


def test_a_new_file_is_named_in_full(folder):
    for is_new in (True, False):
        with program("inbox.open()") as child:
            log = child.communicate(timeout=PATIENCE)[1]
        assert (f"new, empty oncehook inbox at {folder / 'oncehook.db'}" in log) == is_new
