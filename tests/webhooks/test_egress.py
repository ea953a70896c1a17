"""Where a webhook may go. Names and connections are stubs, and only the test's own receiver is really dialled."""

import datetime
import socket
import ssl

import httpcore
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import ValidationError

from runstead._local.standins.receiver import Receiver
from runstead.dispatcher.egress import Egress, EgressSettings
from runstead.dispatcher.webhooks import post
from runstead.internal.v1.delivery_pb2 import WebhookRequest
from tests.harness import Hold

PUBLIC, OTHER_PUBLIC = "93.184.215.14", "2606:2800:21f:cb07::1"
NOT_PUBLIC = """
    127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 100.100.100.200
    169.254.169.254 168.63.129.16 192.0.0.192 192.88.99.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 fe80::1 fe80::1%1 fc00::1 fd00:ec2::254 fec0::1 ff0e::1 2001:db8::1
    ::ffff:127.0.0.1 ::ffff:169.254.169.254 ::ffff:10.0.0.1 ::10.0.0.1 ::ffff:0:10.0.0.1
    64:ff9b::10.0.0.1 64:ff9b:1::10.0.0.1 2002:a00:1::1 2001:0:4136:e378:8000:63bf:f5ff:fffe
"""
TLS = ssl.create_default_context()


class StubDialler(httpcore.AsyncNetworkBackend):
    """Notes each address, and plays a receiver that answers 204 unless the address is `dead`."""

    def __init__(self, dead=()):
        self.dialled, self._dead = [], dead

    async def connect_tcp(self, host, port, *_):
        self.dialled.append(host)
        if host in self._dead:
            raise httpcore.ConnectError
        return httpcore.AsyncMockStream([b"HTTP/1.1 204 No Content\r\n\r\n"])


def answering(*answers):
    """A resolver that gives each answer once."""
    left = list(answers)

    async def resolve(_host):
        if not left:
            raise socket.gaierror
        return left.pop(0)

    return resolve


async def send(resolver, url="http://shop.invalid/hook", dead=(), **settings):
    dialler = StubDialler(dead)
    report = await post(WebhookRequest(url=url, body=b"{}"), Egress(EgressSettings(**settings), resolver, dialler), TLS)
    return report, dialler.dialled


async def send_to_own(url, tls=TLS, **options):
    egress = Egress(EgressSettings(webhook_allowed_networks="127.0.0.1"), answering(["127.0.0.1"]))
    return await post(WebhookRequest(url=url, body=b"{}"), egress, tls, **options)


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
async def test_an_address_that_is_not_public_is_never_dialled(address):
    for url in "http://shop.invalid/", f"http://[{address}]/" if ":" in address else f"http://{address}/":
        report, dialled = await send(answering([address]), url)
        assert report.forbidden and dialled == []


@pytest.mark.parametrize("address", [PUBLIC, OTHER_PUBLIC, f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}"])
async def test_a_public_address_is_dialled_as_it_was_checked_whatever_the_name_says_next(address):
    report, dialled = await send(answering([address], ["10.0.0.1"]))
    assert (report.http_status, dialled) == (204, [address])


async def test_of_a_hosts_addresses_the_public_ones_are_tried_in_turn():
    report, dialled = await send(answering(["10.0.0.1", OTHER_PUBLIC, "::1", PUBLIC]), dead=[OTHER_PUBLIC])
    assert (report.http_status, dialled) == (204, [OTHER_PUBLIC, PUBLIC])


@pytest.mark.parametrize(("address", "allowed"), [("10.1.2.3", True), ("::ffff:10.1.2.3", True), ("10.2.0.1", False)])
async def test_the_operator_may_allow_a_private_network(address, allowed):
    _, dialled = await send(answering([address]), webhook_allowed_networks="fd00::/64, 10.1.0.0/16")
    assert dialled == [address] * allowed


@pytest.mark.parametrize(("host", "allowed"), [("A.Shop.invalid.", True), ("shop.invalid.evil.invalid", False)])
async def test_the_operator_may_name_the_only_hosts(host, allowed):
    report, dialled = await send(answering([PUBLIC]), f"http://{host}/", webhook_allowed_hosts="a.b,*.shop.invalid")
    assert (report.forbidden, dialled) == (not allowed, [PUBLIC] * allowed)


def test_a_network_that_cannot_be_read_stops_the_start():
    with pytest.raises(ValidationError, match="intranet"):
        EgressSettings(webhook_allowed_networks="intranet")


async def test_a_name_that_does_not_resolve_may_be_tried_again():
    report, _ = await send(answering())
    assert "cannot be resolved" in report.error and not report.forbidden


async def test_a_redirect_is_not_followed(receiver):
    receiver.respond = lambda _: (307, {"Location": f"{receiver.url}/elsewhere"})
    report = await send_to_own(f"http://shop.invalid:{receiver.server_port}/hook?token=é")
    [request] = receiver.received
    assert (report.http_status, request.path) == (307, "/hook?token=%C3%A9")
    assert request.headers["host"] == f"shop.invalid:{receiver.server_port}"


async def test_a_receiver_that_does_not_answer_is_given_up(receiver):
    hold = Hold()
    receiver.respond = lambda _: hold.block() or (200, {})
    assert (await send_to_own(receiver.url, seconds=0.2)).error == "no answer within 0.2 s"
    hold.release()


async def test_the_certificate_is_checked_against_the_name_and_not_the_address(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=shop.invalid"), datetime.timedelta(1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = certificate.add_extension(x509.SubjectAlternativeName([x509.DNSName("shop.invalid")]), critical=False)
    pem, both = serialization.Encoding.PEM, tmp_path / "shop.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    both.write_bytes(certificate.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    serving, receiver = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Receiver()
    serving.load_cert_chain(both)
    receiver.socket = serving.wrap_socket(receiver.socket, server_side=True)
    with receiver:
        trusting = ssl.create_default_context(cafile=both)
        assert (await send_to_own(f"https://shop.invalid:{receiver.server_port}/", trusting)).http_status == 200
        for host, tls in ("other.invalid", trusting), ("shop.invalid", TLS):
            assert "certificate" in (await send_to_own(f"https://{host}:{receiver.server_port}/", tls)).error
    assert len(receiver.received) == 1
