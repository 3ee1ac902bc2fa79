"""Pulls results, lookups and log records out of Rust, whose threads never call Python."""

import asyncio
import atexit
import contextvars
import itertools
import logging
import os
import threading
import weakref
from typing import Any, Protocol, TypeVar

from . import _native

T = TypeVar("T")

logger = logging.getLogger("oncehook")

_BACKGROUND_SECONDS = 0.5


class Finder(Protocol):
    """Answers a call's lookups of a tenant's secrets."""

    def answer(self, lookup: _native.Lookup) -> None: ...
    async def aanswer(self, lookup: _native.Lookup) -> None: ...
    def answer_soon(self, lookup: _native.Lookup) -> None: ...


finders: weakref.WeakValueDictionary[int, Finder] = weakref.WeakValueDictionary()
"""By number, for the lookups that no caller is waiting for."""


class _Logs:
    """Passes Rust's records on after each call, and from a thread for what happens between."""

    def __init__(self) -> None:
        self._level: int | None = None
        self._emitting = threading.RLock()
        self._exiting = threading.Event()
        self._thread: threading.Thread | None = None

    def follow_level(self) -> None:
        level = logger.getEffectiveLevel()
        if level != self._level:
            self._level = level
            _native.keep_logs_from(level)
            self._start_thread()

    def flush(self) -> None:
        with self._emitting:
            for level, fields in _native.take_logs():
                message = fields.pop("message", "")
                details = "".join(f" {name}={value!r}" for name, value in fields.items())
                logger.log(level, "%s%s", message, details, extra={"oncehook": fields})

    def stop(self) -> None:
        """A daemon thread that is writing to stderr as the interpreter exits can abort it."""
        self._exiting.set()
        if self._thread:
            self._thread.join(timeout=1)
            self.flush()

    def _start_thread(self) -> None:
        with self._emitting:
            if self._thread is None and not self._exiting.is_set():
                thread = threading.Thread(target=self._run, name="oncehook-logs", daemon=True)
                thread.start()
                self._thread = thread

    def _run(self) -> None:
        while not self._exiting.wait(_BACKGROUND_SECONDS):
            self.follow_level()
            self.flush()
            _pass_on_lookups()


def _pass_on_lookups() -> None:
    for number, lookup in _native.take_lookups():
        if finder := finders.get(number):
            finder.answer_soon(lookup)


class _Desk:
    """One loop's calls in flight. Only the loop holds it, so it goes when the loop closes."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._mailbox = _native.Mailbox()
        self._tickets = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._finders: dict[int, tuple[Finder, contextvars.Context]] = {}
        self._lookups: set[asyncio.Task[None]] = set()
        loop.add_reader(self._mailbox.fileno(), self._collect)

    def start(self, call: _native.Call[T], finder: Finder | None) -> asyncio.Future[T]:
        ticket = next(self._tickets)
        self._mailbox.start(call, ticket, finder is not None)
        if finder:
            self._finders[ticket] = finder, contextvars.copy_context()
        future = self._waiting[ticket] = self._loop.create_future()
        return future

    def _collect(self) -> None:
        for ticket, result in self._mailbox.take():
            asked = self._finders.pop(ticket, None)
            if not isinstance(result, _native.Lookup):
                settle(self._waiting.pop(ticket), result)
            elif asked:
                self._look_up(result, *asked)
        flush_logs()

    def _look_up(
        self, lookup: _native.Lookup, finder: Finder, context: contextvars.Context
    ) -> None:
        task = self._loop.create_task(finder.aanswer(lookup), context=context)
        self._lookups.add(task)
        task.add_done_callback(self._lookups.discard)


_logs = _Logs()
_desks: weakref.WeakValueDictionary[int, _Desk] = weakref.WeakValueDictionary()


def follow_log_level() -> None:
    """Tells Rust which records are worth making."""
    _logs.follow_level()


def flush_logs() -> None:
    _logs.flush()


def settle(future: asyncio.Future[Any], result: object) -> None:
    if future.cancelled():
        return
    if isinstance(result, BaseException):
        future.set_exception(result)
    else:
        future.set_result(result)


def wait(call: _native.Call[T], finder: Finder | None = None) -> T:
    """Runs a call, with the GIL released."""
    _logs.follow_level()
    try:
        return call.wait(finder.answer if finder else None)
    finally:
        _logs.flush()


def start(call: _native.Call[T], finder: Finder | None = None) -> asyncio.Future[T]:
    """Runs a call for the running loop. Cancelling the future does not cancel the work."""
    _logs.follow_level()
    loop = asyncio.get_running_loop()
    desk = _desks.get(id(loop))
    if desk is None:
        desk = _desks[id(loop)] = _Desk(loop)
    return desk.start(call, finder)


def _after_fork_in_child() -> None:
    global _logs
    _native.after_fork_in_child()
    _logs = _Logs()
    _desks.clear()


os.register_at_fork(
    before=_native.before_fork,
    after_in_parent=_native.after_fork_in_parent,
    after_in_child=_after_fork_in_child,
)
atexit.register(lambda: _logs.stop())
