"""For your own tests: isolated stores, signed requests, a movable clock and a real sender.

With pytest, the fixtures in `oncehook.testing.plugin` need no set-up.
"""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from .. import _bridge, _native, _settings
from .._headers import AnyHeaders, Body, Headers
from .._inbox import Inbox
from .._isolation import isolated
from .._native import Clock, Event, Reply, providers
from .._source import Source
from .._verifier import SignedRequest, Verifier, as_body
from ._sender import Sender

__all__ = [
    "Clock",
    "Fixture",
    "SecretPair",
    "Sender",
    "deliver",
    "generate_secret",
    "isolated",
    "load_fixtures",
    "make_event",
    "providers",
    "temporary_inbox",
]


@contextlib.contextmanager
def temporary_inbox(*, clock: Clock | None = None) -> Iterator[Inbox]:
    """A real inbox, in a file that goes when the block ends."""
    with (
        tempfile.TemporaryDirectory(prefix="oncehook-") as folder,
        Inbox(Path(folder, "oncehook.db"), clock=clock) as inbox,
    ):
        yield inbox


def deliver(
    source: Source, request: SignedRequest | None = None, *, tenant: str | None = None
) -> Reply:
    """Hands a signed request to a source. The default is its provider's sample event."""
    request = request or source.verifier.sign()
    return source.receive(
        request.body, request.headers, url=request.url, method=request.method, tenant=tenant
    )


def make_event(
    body: Body | Mapping[str, Any] | list[Any],
    *,
    id: str | None = None,
    type: str | None = None,
    source: str = "test",
    tenant: str | None = None,
    scope: str | None = None,
    consumer: str = "default",
    attempt: int = 1,
    headers: AnyHeaders = (),
    received_at: _settings.Moment | None = None,
    twin_of: str | None = None,
    is_stale: bool = False,
) -> Event:
    """An event to call a handler with. It needs no inbox, and `once` takes it.

    `id` and `type` default to those keys of a mapping, and else to a fresh id and to none.
    """
    fields = body if isinstance(body, Mapping) else {}
    given = {
        "body": as_body(body),
        "id": id or str(fields.get("id") or uuid.uuid4()),
        "event_type": type or fields.get("type"),
        "source": source,
        "tenant": tenant,
        "scope": scope,
        "consumer": consumer,
        "attempt": attempt,
        "headers": headers,
        "received_at": received_at,
        "twin_of": twin_of,
        "is_stale": is_stale,
    }
    return _bridge.wait(_native.make_event(given))


@dataclass(frozen=True, kw_only=True)
class SecretPair:
    """A fresh secret for both ends. The two are the same unless the provider has a key pair."""

    signing: str = field(repr=False)
    verifying: str = field(repr=False)


def generate_secret(
    provider: str | None = None, *, profile: _settings.Path | None = None
) -> SecretPair:
    """A random secret in the provider's form."""
    choice = _settings.to_json({"provider": provider, "profile": profile})
    signing, verifying = _native.generate_secret(choice)
    return SecretPair(signing=signing, verifying=verifying)


@dataclass(frozen=True, kw_only=True)
class Fixture:
    """A request from a fixture file, as it is written there."""

    name: str
    provider: str | None
    method: str
    url: str | None = field(repr=False)
    headers: Headers = field(repr=False)
    body: bytes = field(repr=False)
    now: datetime | None
    expect: str | None
    secrets: list[str] = field(repr=False)

    def signed_for(self, verifier: Verifier, *, private_key: str | None = None) -> SignedRequest:
        """The same request, with a fresh time and a good signature under your secret."""
        return verifier.sign(
            self.body,
            headers=self.headers,
            url=self.url,
            method=self.method,
            private_key=private_key,
        )


def load_fixtures(*paths: _settings.Path) -> list[Fixture]:
    """Reads files and folders of fixtures, as the `oncehook` command does."""
    loaded = _native.load_fixtures([os.fspath(path) for path in paths])
    return [Fixture(**fields) for fields in loaded]
