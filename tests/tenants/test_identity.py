import functools
import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from runstead._local.devstack.data_dir import JWT_AUDIENCE, JWT_ISSUER
from tests.harness import RUNSTEAD, Caller, together

KEYS = {
    "old": ("RS256", rsa.generate_private_key(65537, 2048)),
    "new": ("ES256", ec.generate_private_key(ec.SECP256R1())),
}


class Provider(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches += 1
        keys = []
        for name in self.server.published:
            algorithm, key = KEYS[name]
            keys.append(jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | {"kid": name})
        self.send_response(200 if keys else 503)
        self.end_headers()
        self.wfile.write(json.dumps({"keys": keys}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def provider():
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        server.published, server.fetches = ["old"], 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def stack(private_stack, provider):
    env = {"RUNSTEAD_JWT_SECRET": "", "RUNSTEAD_JWKS_URL": f"http://127.0.0.1:{provider.server_port}/keys"}
    without = dict.fromkeys(["worker", "dispatcher", "manifest", "audit"], 0)
    with private_stack(fragments=["base"], replicas=without, env={"*": env}) as stack:
        yield stack


def claims(**changes):
    usual = {"org_id": "acme", "sub": "ada", "roles": ["user"], "iss": JWT_ISSUER, "aud": JWT_AUDIENCE}
    return {name: value for name, value in {**usual, "exp": time.time() + 60, **changes}.items() if value is not None}


def signed(key="old", kid=None, **changes):
    return jwt.encode(claims(**changes), KEYS[key][1], KEYS[key][0], {"kid": kid or key})


def ask(stack, token):
    return Caller(stack.gateway_urls[0], token).get("/runs")


@pytest.mark.parametrize(
    ("token", "cause"),
    [
        (lambda: signed(exp=time.time() - 1), "expired"),
        (lambda: signed(exp=None), "exp"),
        (lambda: signed(iss="https://elsewhere.example"), "issuer"),
        (lambda: signed(aud="another-api"), "Audience"),
        (lambda: signed(org_id=None), "org_id"),
        (lambda: signed(org_id="*"), "reserved"),
        (lambda: signed(org_id=7), "strings"),
        (lambda: signed(org_id="a\0b"), "NUL"),
        (lambda: signed(sub="x" * 256), "255"),
        (lambda: signed("new", kid="old"), "alg"),
        (lambda: jwt.encode(claims(), "s" * 32, "HS256", {"kid": "old"}), "alg"),
        (lambda: jwt.encode(claims(), None, "none", {"kid": "old"}), "alg"),
        (lambda: "not.a.token", "not valid"),
    ],
)
def test_a_bad_token_is_refused_with_its_cause(stack, token, cause):
    reply = ask(stack, token())
    assert (reply.status_code, reply.json()["code"]) == (401, "UNAUTHENTICATED")
    assert cause in reply.json()["detail"]


def test_an_orgs_name_is_only_ever_text(stack):
    assert ask(stack, signed(org_id="o'); SELECT \"\\ 组织")).json()["runs"] == []


def test_unknown_keys_neither_flood_the_provider_nor_shut_out_the_known_ones(stack, provider):
    assert ask(stack, signed()).status_code == 200
    provider.published, before, started = [], provider.fetches, time.monotonic()
    replies = together(*[functools.partial(ask, stack, signed(kid=f"made-up-{number}")) for number in range(20)])
    assert {reply.status_code for reply in replies} == {401}
    assert 1 <= provider.fetches - before <= 1 + time.monotonic() - started
    assert ask(stack, signed()).status_code == 200


def test_a_rotated_key_is_picked_up_and_the_old_one_dropped(stack, provider):
    provider.published = ["new"]
    assert ask(stack, signed("new")).status_code == 200
    assert ask(stack, signed("old")).status_code == 401


@pytest.mark.parametrize(
    ("service", "variable", "value"),
    [
        ("run-api", "RUNSTEAD_TICKET_SECRET", ""),
        ("run-api", "RUNSTEAD_JWKS_URL", ""),
        ("run-api", "RUNSTEAD_WORKER_TOKEN", "changeme"),
    ],
)
def test_a_service_does_not_start_with_a_missing_or_feeble_secret(stack, service, variable, value):
    env = {**stack.children[service][0].env, variable: value}
    started = subprocess.run([*RUNSTEAD, "serve", service], env=env, capture_output=True, text=True, timeout=60)
    assert started.returncode == 1
    assert variable in started.stderr
    assert "Traceback" not in started.stderr and "changeme" not in started.stderr
