"""FastAPI with a queue behind it: fastapi_apps.py APP web|worker|both DATABASE SECRET

Each app checks the signature, commits the event under a unique key, answers, and later adds a row
to `payments`. All run on uvloop and httptools, write that row through the same asyncpg pool, and
have a plain route, which skips FastAPI's parsing of parameters.
"""

import asyncio
import contextlib
import json
import logging
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

import asyncpg
import standardwebhooks
import uvicorn
import uvloop
from fastapi import FastAPI, Request, Response

CONNECTIONS = 16
# A queue forgets a key when the job ends, and may run a job twice. So its effect needs a unique key
# too, and this one statement is the cheapest way to have one.
BOOK_IF_NEW = "INSERT INTO payments VALUES ($1) ON CONFLICT DO NOTHING"


class App(NamedTuple):
    route: Any
    work: Callable[[], Awaitable[object]]


async def open_pool(url: str) -> asyncpg.Pool:
    async def leave_as_it_is(connection: asyncpg.Connection) -> None:
        """By default, each connection that is given back costs a round trip to reset it."""

    return await asyncpg.create_pool(url, min_size=1, max_size=CONNECTIONS, reset=leave_as_it_is)


def verifying(secret: str, enqueue: Callable[[str, bytes], Awaitable[object]]) -> Any:
    webhook = standardwebhooks.Webhook(secret)

    async def receive(request: Request) -> Response:
        body = await request.body()
        try:
            webhook.verify(body, dict(request.headers), json_parse=False)
        except standardwebhooks.WebhookVerificationError:
            return Response(status_code=401)
        await enqueue(request.headers["webhook-id"], body)
        return Response(status_code=202)

    return receive


async def with_procrastinate(url: str, secret: str, payments: asyncpg.Pool) -> App:
    import procrastinate

    # Each of its calls is one statement, so autocommit spares it a BEGIN and a COMMIT.
    connector = procrastinate.PsycopgConnector(
        conninfo=url, max_size=CONNECTIONS, configure=lambda db: db.set_autocommit(True)
    )
    # It warns of an app in the main module, which only its own command could not import.
    logging.getLogger("procrastinate").setLevel(logging.ERROR)
    queue = procrastinate.App(connector=connector)
    await queue.open_async()
    if not await queue.check_connection_async():
        await queue.schema_manager.apply_schema_async()

    @queue.task(name="book")
    async def book(body: str) -> None:
        await payments.execute(BOOK_IF_NEW, json.loads(body)["id"])

    async def enqueue(event_id: str, body: bytes) -> None:
        with contextlib.suppress(procrastinate.exceptions.AlreadyEnqueued):
            await book.configure(queueing_lock=event_id).defer_async(body=body.decode())

    # It fetches one job at a time, and has no batches. LISTEN/NOTIFY is on by default.
    # Deleting finished jobs keeps its table small.
    work = partial(
        queue.run_worker_async,
        concurrency=32,
        delete_jobs="successful",
        install_signal_handlers=False,
    )
    return App(verifying(secret, enqueue), work)


async def with_pgqueuer(url: str, secret: str, payments: asyncpg.Pool) -> App:
    # Its queue stays in a logged table, so an acknowledged event survives a crash. Only its history
    # and statistics do not, which is less than oncehook keeps.
    os.environ["PGQUEUER_DURABILITY"] = "balanced"
    import pgqueuer

    # asyncpg is the faster of its two drivers, and a pool lets commits overlap.
    queries = pgqueuer.Queries(pgqueuer.AsyncpgPoolDriver(await open_pool(url)))
    if not await queries.schema_is_installed():
        await queries.install()
    # A pool of its own, so that its claims do not wait behind requests.
    worker = pgqueuer.PgQueuer.from_asyncpg_pool(await open_pool(url))

    @worker.entrypoint("book")
    async def book(job: pgqueuer.Job) -> None:
        await payments.execute(BOOK_IF_NEW, json.loads(job.payload)["id"])

    async def enqueue(event_id: str, body: bytes) -> None:
        await queries.enqueue("book", body, dedupe_key=event_id, on_conflict="skip")

    # Claims and results go 100 at a time, not 10. A cap on running jobs would make each claim count
    # them, so there is none. It always uses LISTEN/NOTIFY.
    return App(verifying(secret, enqueue), partial(worker.run, batch_size=100))


async def with_oncehook(url: str, secret: str, payments: asyncpg.Pool, *, marker: bool) -> App:
    import oncehook

    async def book_once(event: oncehook.Event) -> None:
        async with payments.acquire() as db, db.transaction():
            if await oncehook.aonce(db, event):
                await db.execute("INSERT INTO payments VALUES ($1)", event.json()["id"])

    async def book_if_new(event: oncehook.Event) -> None:
        await payments.execute(BOOK_IF_NEW, event.json()["id"])

    inbox = oncehook.Inbox(url)
    source = inbox.source("bench", provider="standard-webhooks", secrets=[secret])
    source.on("*")(book_once if marker else book_if_new)
    # Claims and results are batches of up to this many.
    return App(source.asgi, partial(inbox.awork, concurrency=256))


async def serve(route: Any) -> None:
    app = FastAPI()
    app.add_route("/hooks/bench", route, methods=["POST"])
    listener = socket.create_server(("127.0.0.1", 0), backlog=128)
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    await uvicorn.Server(uvicorn.Config(app, http="httptools", log_level="warning")).serve(
        [listener]
    )


async def main(name: str, role: str, url: str, secret: str) -> None:
    apps = {
        "procrastinate": with_procrastinate,
        "pgqueuer": with_pgqueuer,
        "oncehook-once": partial(with_oncehook, marker=True),
        "oncehook": partial(with_oncehook, marker=False),
    }
    app = await apps[name](url, secret, await open_pool(url))
    async with asyncio.TaskGroup() as tasks:
        if role != "web":
            tasks.create_task(app.work())
        if role == "worker":
            print("working", flush=True)
        else:
            tasks.create_task(serve(app.route))


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
