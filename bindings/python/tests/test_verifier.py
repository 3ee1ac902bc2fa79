import array
import contextlib
import json
import pickle
import random
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import standardwebhooks
from django.utils.datastructures import CaseInsensitiveMapping
from pyrig import ROOT, SECRET, event, stripe
from starlette.datastructures import URL
from starlette.datastructures import Headers as StarletteHeaders
from werkzeug.datastructures import Headers as WerkzeugHeaders

import oncehook
from oncehook import ConfigError, Rejected, Verifier, testing


def code_of(verifier, body, headers, **more):
    with pytest.raises(Rejected) as raised:
        verifier.verify(body, headers, **more)
    return raised.value.code


@pytest.mark.parametrize("provider", testing.providers())
def test_every_profile_verifies_what_it_signs_and_no_other_secret(provider):
    ours, other = testing.generate_secret(provider), testing.generate_secret(provider)
    url = "https://example.com/hooks/a"
    verifier = Verifier(provider, secrets=[ours.verifying], public_url=url)
    good = verifier.sign(private_key=ours.signing)
    forged = verifier.sign(private_key=other.signing)
    verified = verifier.verify(good.body, good.headers, url=URL(good.url), method=good.method)
    assert verified.body == good.body
    assert [identity.problem for identity in verified.identify()] in ([None], [None, None])
    assert code_of(verifier, forged.body, forged.headers, url=forged.url) == "bad_signature"


def test_it_agrees_with_the_standard_webhooks_library():
    secret = testing.generate_secret("standard-webhooks").signing
    ours, theirs = Verifier("standard-webhooks", secrets=secret), standardwebhooks.Webhook(secret)
    signed = ours.sign({"type": "a.b"})
    assert theirs.verify(signed.body, signed.headers) == {"type": "a.b"}
    now = datetime.now(UTC)
    headers = {
        "Webhook-Id": "msg_1",
        "Webhook-Timestamp": str(int(now.timestamp())),
        "Webhook-Signature": theirs.sign("msg_1", now, '{"type": "é"}'),
    }
    verified = ours.verify('{"type": "é"}'.encode(), headers)
    assert [(one.id, one.type) for one in verified.identify()] == [("msg_1", "é")]
    assert verified.signed_at == now.replace(microsecond=0)
    assert verified.coverage >= {"body", "time", "id"}
    assert verified.json() == {"type": "é"}


@pytest.mark.parametrize(
    "shape",
    [
        lambda headers: {name.upper(): value for name, value in headers.items()},
        lambda headers: list(headers.items()),
        lambda headers: iter(headers.items()),
        lambda headers: type("Indexed", (), {"__getitem__": list(headers.items()).__getitem__})(),
        lambda headers: [(name.encode(), value.encode()) for name, value in headers.items()],
        lambda headers: [[name.encode(), value.encode()] for name, value in headers.items()],
        lambda headers: {**headers, "x-absent": None, "bad name": "a", "x-bad": "a\nb", "é": "☃"},
        lambda headers: {**headers, "x-lone-surrogate": "\udc80"},
        StarletteHeaders,
        WerkzeugHeaders,
        CaseInsensitiveMapping,
    ],
)
def test_headers_come_as_any_framework_gives_them(shape):
    signed = event()
    assert stripe.verify(signed.body, shape(dict(signed.headers))).body == signed.body


@pytest.mark.parametrize("shape", [bytearray, memoryview, lambda body: array.array("B", body)])
@pytest.mark.parametrize("body", [b"", b"\xff\xfe not text", b"x" * 100_000], ids=len)
def test_bodies_are_any_bytes_like_object(shape, body):
    assert stripe.verify(shape(body), stripe.sign(body).headers).body == body


def test_changing_a_bytearray_later_does_not_change_what_was_verified():
    body = bytearray(b"{}")
    verified = stripe.verify(body, stripe.sign(body).headers)
    body[:] = b"[]"
    assert verified.body == b"{}"


@pytest.mark.parametrize("body", [{"id": "evt_1"}, '{"id": "evt_1"}', None, 7, [1]])
def test_a_parsed_body_is_an_error_that_says_why(body, billing):
    for call in (stripe.verify, billing.receive):
        with pytest.raises(TypeError, match=r"raw bytes.*exact bytes"):
            call(body, event().headers)


@pytest.mark.parametrize("headers", [None, 7, "ab", ["ab"], [("a",)], {"a": 1}, {1: "a"}])
def test_headers_of_the_wrong_type_are_a_type_error(headers):
    with pytest.raises(TypeError, match="header"):
        stripe.verify(b"", headers)


@pytest.mark.parametrize("now", [-1, 1e30, float("nan"), datetime(2026, 1, 1)])
def test_an_impossible_time_is_a_value_error(now):
    with pytest.raises(ValueError, match=r"time"):
        stripe.verify(b"", {}, now=now)


def test_a_rejection_keeps_the_error_that_was_being_handled():
    with pytest.raises(Rejected) as raised:
        try:
            raise KeyError("earlier")
        except KeyError:
            stripe.verify(b"", {})
    assert repr(raised.value.__context__) == "KeyError('earlier')"


def test_each_bad_request_has_its_code():
    signed, now = event(now=1_800_000_000), 1_800_000_000
    assert code_of(stripe, signed.body, {}) == "missing_signature"
    assert code_of(stripe, signed.body, {"Stripe-Signature": "é☃"}) == "malformed_signature"
    assert code_of(stripe, signed.body + b"\n", signed.headers, now=now) == "bad_signature"
    assert code_of(stripe, signed.body, signed.headers, now=now - 301) == "future_timestamp"
    assert stripe.verify(signed.body, signed.headers, now=datetime.fromtimestamp(now + 299, UTC))
    with pytest.raises(Rejected) as raised:
        stripe.verify(signed.body, signed.headers, now=now + 301)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.code, copy.skew_seconds) == ("stale_timestamp", 301)


@pytest.mark.parametrize("provider", ["stripe", "adyen", "twilio", "mailgun", "discord", "svix"])
def test_a_mangled_request_raises_nothing_but_rejected(provider):
    pair, chance, refusals = testing.generate_secret(provider), random.Random(1), 0
    verifier = Verifier(provider, secrets=pair.verifying, public_url="https://example.com/a")
    signed = verifier.sign(private_key=pair.signing)

    def mangle(text):
        at = chance.randrange(len(text) + 1)
        return text[:at] + chance.choice('\0\n,= "é☃\udc80{9') * chance.choice([1, 300]) + text[at:]

    for _ in range(300):
        headers = {name: chance.choice([mangle, str])(v) for name, v in signed.headers.items()}
        body = chance.choice([mangle, str])(signed.body.decode()).encode(errors="surrogateescape")
        with contextlib.suppress(Rejected):
            refusals += 1
            verifier.verify(body, headers, url=chance.choice([mangle, str])(signed.url)).identify()
            refusals -= 1
    assert refusals > 0


def test_a_secret_can_come_from_the_environment_and_have_an_end(monkeypatch):
    monkeypatch.setenv("OLD_SECRET", SECRET)
    end = datetime.now(UTC) + timedelta(seconds=100)
    verifier = Verifier("stripe", secrets=["whsec_new", {"env": "OLD_SECRET", "until": end}])
    signed = event()
    assert verifier.verify(signed.body, signed.headers).key_name == "OLD_SECRET"
    assert code_of(verifier, signed.body, signed.headers, now=time.time() + 101) == "bad_signature"


def test_a_profile_can_come_from_a_file_as_windows_saves_it(tmp_path):
    text = (ROOT / "crates/verify/profiles/stripe.toml").read_text()
    file = tmp_path / "acme.toml"
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    signed = event()
    assert Verifier(profile=file, secrets=[SECRET]).verify(signed.body, signed.headers)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"provider": "strpe"}, "stripe"),
        ({"provider": None}, "either `provider`"),
        ({"provider": None, "profile": Path("absent.toml")}, "absent.toml"),
        ({"secrets": []}, "at least one"),
        ({"secrets": [" "]}, "empty"),
        ({"secrets": [None]}, "unset"),
        ({"secrets": None}, "unset"),
        ({"secrets": [SECRET.encode()]}, "found bytes"),
        ({"secrets": [f'"{SECRET}"']}, "quotes"),
        ({"tolerance": 0}, "tolerance"),
        ({"tolerance": timedelta(seconds=-1)}, "tolerance"),
        ({"tolerance": float("inf")}, "tolerance"),
        ({"tolerance": object()}, "tolerance"),
        ({"tolerence": 5}, "nearest is `tolerance`"),
        ({"scopes": ["acct_1"]}, "only a source"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is_shown(settings, message):
    with pytest.raises(ConfigError, match=message) as raised:
        Verifier(**{"provider": "stripe", "secrets": [SECRET], **settings})
    assert SECRET not in repr(raised.value)


def test_a_public_key_cannot_sign():
    verifier = Verifier("discord", secrets=testing.generate_secret("discord").verifying)
    with pytest.raises(ConfigError, match="private_key"):
        verifier.sign()


def test_no_repr_shows_a_secret_a_signature_or_a_body(billing):
    signed = event(card="4242")
    things = [stripe, signed, stripe.verify(signed.body, signed.headers), billing]
    shown = repr([*things, testing.deliver(billing, signed), testing.generate_secret("stripe")])
    assert not any(word in shown for word in ("whsec", "4242", "v1="))


def test_only_a_check_makes_a_verified():
    with pytest.raises(TypeError):
        oncehook.Verified()


def test_explain_names_the_mistake_or_what_it_ruled_out():
    signed, keys = event(), {"provider": "stripe", "secrets": SECRET}
    rebuilt = json.dumps(json.loads(signed.body), indent=2).encode()
    explanation = oncehook.explain(rebuilt, signed.headers, **keys)
    assert (explanation.verified, explanation.code) == (False, "bad_signature")
    assert [mistake.cause for mistake in explanation.mistakes] == ["body_reserialised"]
    assert explanation.mistakes[0].fix in str(explanation)
    quoted = oncehook.explain(signed.body, signed.headers, provider="stripe", secrets=f'"{SECRET}"')
    assert [mistake.cause for mistake in quoted.mistakes] == ["secret_quoted"]
    forged = oncehook.explain(b"{}", signed.headers, **keys)
    assert (forged.mistakes, "newline_added" in forged.ruled_out) == ((), True)
    assert oncehook.explain(signed.body, signed.headers, **keys).verified
