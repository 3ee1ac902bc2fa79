"""Tenants' secrets, and secrets that are replaced."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import flask
import pytest
from fastapi import APIRouter, FastAPI, Request, Response
from pyrig import PATIENCE, SECRET, event, run_program
from starlette.testclient import TestClient
from werkzeug.test import Client

import oncehook
from oncehook import _bridge
from oncehook.testing import deliver

OTHER = "whsec_of_another_tenant"
SECRETS = {"acme": [SECRET], "é b": [OTHER]}
other = oncehook.Verifier("stripe", secrets=OTHER)


async def async_lookup(tenant):
    await asyncio.sleep(0)
    return SECRETS.get(tenant)


LOOKUPS = {"sync": SECRETS.get, "async": async_lookup, "hidden": lambda it: async_lookup(it)}


def shops_of(inbox, lookup):
    return inbox.source("shops", provider="stripe", tenant_secrets=lookup)


def areceive(source, tenant="acme", event_id="evt_1"):
    signed = event(event_id)
    return source.areceive(signed.body, signed.headers, tenant=tenant)


def fastapi_client(source):
    app = FastAPI()
    app.add_route("/queued/{tenant}", source.asgi, methods=["POST"])
    for mount, guard in (("inline", source.inline), ("verify", source.verifier.guard)):
        router = APIRouter(route_class=guard.fastapi)

        @router.post(f"/{mount}/{{tenant}}")
        def view(request: Request):
            return Response(oncehook.delivery(request).verified.tenant)

        app.include_router(router)
    client = TestClient(app)
    return lambda path, signed: client.post(path, content=signed.body, headers=signed.headers)


def flask_client(source):
    app = flask.Flask(__name__)
    app.add_url_rule("/queued/<tenant>", view_func=source.flask)
    for mount, guard in (("inline", source.inline), ("verify", source.verifier.guard)):
        view = guard.flask(lambda tenant: oncehook.delivery(flask.request).verified.tenant)
        app.add_url_rule(f"/{mount}/<tenant>", mount, view, methods=["POST"])
    return lambda path, signed: Client(app).post(path, data=signed.body, headers=signed.headers)


def wsgi_client(source):
    def view(environ, start_response):
        start_response("200 OK", [])
        return [oncehook.delivery(environ).verified.tenant.encode()]

    guards = {"inline": source.inline.wsgi(view), "verify": source.verifier.guard.wsgi(view)}

    def app(environ, start_response):
        _, mount, tenant = environ["PATH_INFO"].encode("latin-1").decode().split("/")
        environ["oncehook.tenant"] = tenant
        return guards.get(mount, source.wsgi)(environ, start_response)

    return lambda path, signed: Client(app).post(path, data=signed.body, headers=signed.headers)


@pytest.mark.parametrize("lookup", LOOKUPS)
@pytest.mark.parametrize("client", [fastapi_client, flask_client, wsgi_client])
def test_each_mount_takes_the_routes_tenant(inbox, client, lookup):
    post = client(shops_of(inbox, LOOKUPS[lookup]))
    assert post("/queued/acme", event()).status_code == 202
    for mount in ("inline", "verify"):
        assert post(f"/{mount}/%C3%A9%20b", event("evt_2", signer=other)).text == "é b"
    for mount in ("queued", "inline", "verify"):
        wrong, unknown = (post(f"/{mount}/{it}", event(signer=other)) for it in ("acme", "nobody"))
        assert (wrong.status_code, unknown.status_code, unknown.text) == (401, 401, wrong.text)


@pytest.mark.parametrize("lookup", ["of_the_orm", "of_the_async_orm"])
def test_each_django_mount_takes_the_routes_tenant(folder, lookup):
    run_program(f"""
        import django
        from django.conf import settings
        from django.db import connection, models
        from django.http import HttpResponse
        from django.test import AsyncClient, Client
        from django.urls import path

        database = dict(ENGINE="django.db.backends.sqlite3", NAME="a.db")
        settings.configure(
            ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], DATABASES=dict(default=database)
        )
        django.setup()

        class Shop(models.Model):
            secret = models.TextField()

            class Meta:
                app_label = "shops"

        with connection.schema_editor() as schema:
            schema.create_model(Shop)
        Shop.objects.create(id=7, secret=SECRET)

        def of_the_orm(tenant):
            return Shop.objects.filter(id=tenant).values_list("secret", flat=True)

        async def of_the_async_orm(tenant):
            return [secret async for secret in of_the_orm(tenant)]

        shops = inbox.source("shops", provider="stripe", tenant_secrets={lookup})

        def view(request, tenant):
            return HttpResponse(oncehook.delivery(request).verified.tenant)

        async def async_view(request, tenant):
            return view(request, tenant)

        guards = [shops.inline.django, shops.verifier.guard.django]
        views = [shops.django, shops.django_async]
        views += [guard(inner) for guard in guards for inner in (view, async_view)]
        urlpatterns = [path(f"{{n}}/<int:tenant>", view) for n, view in enumerate(views)]

        def post(client, url):
            signed = event(url + type(client).__name__)
            sent = client.post(url, signed.body, "application/json", headers=signed.headers)
            return asyncio.run(sent) if isinstance(client, AsyncClient) else sent

        for client in (Client(), AsyncClient()):
            for n in range(len(views)):
                shops.forget_tenant("7")
                answer = post(client, f"/{{n}}/7")
                expected = (202, b"") if n < 2 else (200, b"7")
                assert (answer.status_code, answer.content) == expected, (client, n, answer)
                assert post(client, f"/{{n}}/8").status_code == 401
    """)


def test_a_route_without_a_tenant_loses_nothing(inbox, caplog):
    signed = event()
    answer = Client(shops_of(inbox, SECRETS.get).wsgi).post(
        data=signed.body, headers=signed.headers
    )
    assert (answer.status_code, "named `tenant`" in caplog.text) == (503, True)


def test_a_lookup_runs_where_its_request_does(inbox):
    places, marker = [], contextvars.ContextVar("marker")

    def on_thread(tenant):
        places.append((threading.current_thread(), marker.get(None)))
        return SECRET

    async def on_loop(tenant):
        places.append((asyncio.get_running_loop(), marker.get(None)))
        return SECRET

    threaded = inbox.source("threaded", provider="stripe", tenant_secrets=on_thread)
    looped = inbox.source("looped", provider="stripe", tenant_secrets=on_loop)

    async def main():
        marker.set("request")
        await areceive(looped)
        assert places.pop() == (asyncio.get_running_loop(), "request")
        await areceive(threaded)
        thread, seen = places.pop()
        assert (thread is threading.current_thread(), seen) == (False, "request")

    asyncio.run(main())
    deliver(threaded, event(), tenant="second")
    assert places.pop()[0] is threading.current_thread()
    for tenant in ("second", "third"):
        deliver(looped, event(), tenant=tenant)
    assert places[0] == places[1]


def test_threads_share_a_lookup_and_a_cancelled_request_does_not_end_it(inbox):
    asked, released = [], threading.Event()

    async def main():
        started = asyncio.Event()

        async def lookup(tenant):
            asked.append(tenant)
            started.set()
            assert await asyncio.to_thread(released.wait, PATIENCE)
            return SECRET

        shops = shops_of(inbox, lookup)
        first = asyncio.create_task(areceive(shops))
        await started.wait()
        first.cancel()
        with ThreadPoolExecutor(8) as pool:
            sent = [pool.submit(deliver, shops, event(f"n{n}"), tenant="acme") for n in range(8)]
            released.set()
            return await asyncio.gather(*map(asyncio.wrap_future, sent))

    assert [reply.outcome for reply in asyncio.run(main())] == ["accepted"] * 8
    assert asked == ["acme"]


def test_a_lookup_with_no_caller_runs_on_the_loop_that_fits_best(inbox):
    loops = []

    async def lookup(tenant):
        loops.append(asyncio.get_running_loop())
        return SECRET

    def unattended(source, tenant):
        signed = event(tenant)
        call = source._native.receive(signed.body, signed.headers, None, "POST", None, tenant)
        assert _bridge.wait(call).outcome == "accepted"

    async def main():
        async with inbox.workers():
            await asyncio.to_thread(unattended, shops, "of a worker")
        await areceive(shops)
        await asyncio.to_thread(unattended, shops, "of the last request")
        assert loops == [asyncio.get_running_loop()] * 3

    shops = shops_of(inbox, lookup)
    asyncio.run(main())
    unattended(shops, "of its own")
    unattended(inbox.source("sync", provider="stripe", tenant_secrets=SECRETS.get), "acme")


def raising(tenant):
    raise OSError(SECRET)


@pytest.mark.parametrize("lookup", [raising, lambda _: 7, lambda _: [f'"{SECRET}"']])
def test_a_lookup_that_fails_gets_503_and_logs_no_secret(inbox, lookup, caplog):
    shops = shops_of(inbox, lookup)
    replies = [deliver(shops, event(), tenant="a"), asyncio.run(areceive(shops, "b"))]
    assert [(it.status, it.outcome) for it in replies] == [(503, "secrets_unavailable")] * 2
    assert "could not be looked up" in caplog.text
    assert SECRET not in caplog.text


def test_secrets_follow_the_inboxs_clock_and_can_be_forgotten_at_once(inbox, oncehook_clock):
    table = {"acme": [SECRET]}
    shops = shops_of(inbox, table.get)

    def passes(signer):
        signed = signer.sign(now=oncehook_clock.now())
        return deliver(shops, signed, tenant="acme").status == 202

    ours = oncehook.Verifier("stripe", secrets=SECRET)
    assert passes(ours)
    table["acme"] = [OTHER, {"value": SECRET, "until": oncehook_clock.now() + timedelta(days=1)}]
    oncehook_clock.advance(1)
    assert (passes(other), passes(ours)) == (True, True)
    table["acme"] = [OTHER]
    oncehook_clock.advance(60)
    assert not passes(ours)
    table["acme"] = []
    assert passes(other)
    shops.forget_tenant("acme")
    assert not passes(other)


def test_a_signed_url_holds_the_escaped_tenant(inbox):
    sms = inbox.source(
        "sms",
        provider="twilio",
        tenant_secrets=lambda _: SECRET,
        public_url="https://a.example/{tenant}",
    )
    signed = oncehook.Verifier("twilio", secrets=SECRET).sign(url="https://a.example/a%2Fb")
    assert [deliver(sms, signed, tenant=it).status < 300 for it in ("a/b", "c")] == [True, False]


def test_a_folder_can_hold_the_secrets(inbox, tmp_path):
    (tmp_path / "acme").write_text(SECRET)
    shops = shops_of(inbox, {"dir": tmp_path})
    assert [deliver(shops, event(), tenant=it).status for it in ("acme", "b")] == [202, 401]


def test_mixing_up_tenants_and_secrets_is_an_error(inbox, billing):
    shops = shops_of(inbox, SECRETS.get)
    for mistake in [
        lambda: inbox.source("a", provider="stripe", secrets=SECRET, tenant_secrets=SECRETS.get),
        lambda: inbox.source("a", provider="stripe", tenant_secrets=[SECRET]),
        lambda: deliver(shops, event()),
        lambda: deliver(billing, event(), tenant="acme"),
        lambda: shops.set_secrets(SECRET),
        lambda: shops.verifier.sign(),
        lambda: shops.verifier.verify(b"", {}),
    ]:
        with pytest.raises(oncehook.ConfigError, match="tenant"):
            mistake()


def test_set_secrets_reaches_the_verifier_and_every_mount(billing):
    post, old = fastapi_client(billing), event()

    def statuses(signed):
        return {post(f"/{it}/x", signed).status_code for it in ("queued", "inline", "verify")}

    assert 401 not in statuses(old)
    billing.set_secrets([OTHER])
    for wrong in ([], [SECRET, ""], None):
        with pytest.raises(oncehook.ConfigError):
            billing.set_secrets(wrong)
    with pytest.raises(oncehook.ConfigError, match="source's set_secrets"):
        billing.verifier.set_secrets(SECRET)
    assert statuses(old) == {401}
    assert 401 not in statuses(event("evt_2", signer=other))
    signed = billing.verifier.sign()
    assert other.verify(signed.body, signed.headers)
    with pytest.raises(oncehook.Rejected):
        billing.verifier.verify(old.body, old.headers)


def test_a_verifier_alone_changes_secrets_and_has_tenants():
    def status(verifier, signed):
        app = verifier.guard.wsgi(flask.Response("in"))
        route = {"wsgiorg.routing_args": ((), {"tenant": "acme"})}
        sent = Client(app).post(data=signed.body, headers=signed.headers, environ_overrides=route)
        return sent.status_code

    table = {"acme": SECRET}
    plain = oncehook.Verifier("stripe", secrets=SECRET)
    shared = oncehook.Verifier("stripe", tenant_secrets=table.get)
    assert [status(it, event()) for it in (plain, shared)] == [200, 200]
    plain.set_secrets(OTHER)
    table["acme"] = OTHER
    shared.forget_tenant("acme")
    assert [status(it, event()) for it in (plain, shared)] == [401, 401]
    assert [status(it, event(signer=other)) for it in (plain, shared)] == [200, 200]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_child_has_the_latest_secrets_and_waits_for_no_lookup_of_its_parent(folder, kind):
    run_program(f"""
        import flask
        from werkzeug.test import Client

        parent, stuck, go = os.getpid(), threading.Event(), threading.Event()

        {kind} lookup(tenant):
            if os.getpid() == parent:
                stuck.set()
                go.wait()
            return SECRET

        shops = inbox.source("shops", provider="stripe", tenant_secrets=lookup)
        guarded = Client(shops.verifier.guard.wsgi(flask.Response()))

        def to_guard():
            signed, route = event(), {{"oncehook.tenant": "acme"}}
            return guarded.post(data=signed.body, headers=signed.headers, environ_overrides=route)

        billing.set_secrets("whsec_new")
        threading.Thread(target=to_guard, daemon=True).start()
        stuck.wait()
        if (pid := os.fork()) == 0:
            assert to_guard().status_code == 200
            assert deliver(shops, event(), tenant="acme").status == 202
            assert [deliver(billing, it).status for it in (event(), None)] == [401, 202]
            sys.exit()
        assert os.waitpid(pid, 0)[1] == 0
        go.set()
    """)


def test_ids_and_keys_are_each_tenants_own_and_filters_find_them(inbox):
    shops, seen = shops_of(inbox, SECRETS.get), []
    shops.on("*")(seen.append)
    sent = [("acme", event(account="acct_1")), ("é b", event(signer=other, account="acct_2"))]
    outcomes = [deliver(shops, signed, tenant=tenant).outcome for tenant, signed in sent * 2]
    assert outcomes == ["accepted", "accepted", "duplicate", "duplicate"]
    inbox.drain()
    assert sorted((it.tenant, it.id, it.origin) for it in seen) == [
        ("acme", "evt_1", "pushed"),
        ("é b", "evt_1", "pushed"),
    ]
    assert seen[0].idempotency_key != seen[1].idempotency_key

    [record] = inbox.list(tenant="é b")
    assert inbox.list(scope="acct_2") == [record]
    assert b"acct_2" in inbox.payload(record.namespace, record.event_id).body
    inbox.retry(record.namespace, record.event_id)
    assert (inbox.drain(), seen[-1].tenant, inbox.audit()[0].tenant) == (1, "é b", "é b")


def test_a_removed_source_answers_404_and_its_successor_carries_on(inbox, billing):
    post, seen = fastapi_client(billing), []
    billing.on("*")(lambda event: seen.append("old"))
    assert post("/queued/x", event()).status_code == 202
    inbox.remove_source("billing")
    assert (inbox.drain(), dict(inbox.sources)) == (0, {})
    for mistake in (lambda: inbox.remove_source("billing"), lambda: billing.on("a")(print)):
        with pytest.raises(oncehook.NotFound):
            mistake()

    successor = inbox.source("billing", provider="stripe", secrets=OTHER)
    successor.on("*")(lambda event: seen.append("new"))
    for mount in ("queued", "inline"):
        answer = post(f"/{mount}/x", event("evt_2"))
        assert (answer.status_code, answer.json()["code"]) == (404, "unknown_source")
    assert (inbox.drain(), seen) == (1, ["new"])
