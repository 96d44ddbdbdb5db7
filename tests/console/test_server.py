"""The server, as a client other than the page meets it."""

import http.client
import json
import random
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from dare import DareError
from dare.console.previews import OUTSIDE
from dare.console.server import Console
from tests.console.helpers import (
    SHAPE,
    open_socket,
    receive,
    receive_view,
    seen_at,
    serving,
    small_exam,
    straight_poses,
    view_request,
)

POSE = straight_poses([1.0])[0]


def fetch(console, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", console.port, timeout=60)
    connection.request(method, path.replace("/TOKEN/", urlsplit(console.address).path), headers=headers)
    response = connection.getresponse()
    response.read()
    connection.close()
    return response


def wait_until_built(socket):
    receive(socket, "status", lambda status: status["builds"]["adaptive"]["frames"])


def test_it_listens_on_loopback_only(console):
    listening = [c.laddr.ip for c in psutil.Process().net_connections() if c.laddr.port == console.port]
    assert set(listening) == {"127.0.0.1"}


@pytest.mark.parametrize("method", ["GET", "HEAD", "POST", "OPTIONS"])
@pytest.mark.parametrize("path", ["/", "/main.js", "/socket", "/favicon.ico", "/wrong/", "/%C3%A9/", "/x/TOKEN/"])
def test_any_request_without_the_token_is_forbidden(console, path, method):
    assert fetch(console, path, method).status == 403


def test_each_run_has_its_own_token(console):
    with Console() as other:
        assert fetch(console, urlsplit(other.address).path).status == 403


def test_the_page_is_served_uncached_and_may_load_from_nowhere_else(console):
    for host in ("127.0.0.1", "localhost"):
        page = fetch(console, "/TOKEN/", Host=f"{host}:{console.port}")
        assert (page.status, page.headers["Cache-Control"]) == (200, "no-store")
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert fetch(console, "/TOKEN/../server.py").status == 404


@pytest.mark.parametrize(
    "headers", [{"Host": "other.example"}, {"Origin": "http://other.example"}, {"Origin": "null"}], ids=str
)
def test_a_foreign_host_or_origin_is_forbidden_even_with_the_token(console, headers):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "AAAAAAAAAAAAAAAAAAAAAA=="
    assert fetch(console, "/TOKEN/", **headers).status == 403
    assert fetch(console, "/TOKEN/socket", **upgrade, **headers).status == 403
    assert fetch(console, "/TOKEN/socket", **upgrade).status == 101


def test_a_socket_needs_the_token_and_our_own_port_as_its_origin(console):
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://127.0.0.1:{console.port}/socket", proxy=None)
    with pytest.raises(InvalidStatus, match="403"):
        open_socket(console, origin=f"http://127.0.0.1:{console.port + 1}")


def test_the_address_given_to_the_browser_works_once(console):
    path = urlsplit(console.single_use_address()).path
    assert fetch(console, path).headers["Location"] == urlsplit(console.address).path
    assert fetch(console, path).status == 403


def test_a_taken_port_and_a_weak_token_are_refused(console):
    with pytest.raises(DareError, match="another --port"):
        Console(console.port)
    with pytest.raises(DareError, match="DARE_TOKEN"):
        Console(token="secret")


def test_only_the_masked_picture_is_sent():
    mask = np.zeros(SHAPE, bool)
    mask[10:50, 20:70] = True
    mask[10:20, 20:30] = False
    with serving(small_exam(mask=mask)) as console, open_socket(console) as socket:
        wait_until_built(socket)
        socket.send(json.dumps(view_request(POSE)))
        image, kinds = receive_view(socket, (40, 50))
    inside = mask[10:50, 20:70]
    assert ((kinds != OUTSIDE) == inside).all()
    assert np.abs(image - seen_at(POSE)[10:50, 20:70])[inside].max() < 2


def test_the_newest_pose_wins(console):
    with open_socket(console) as socket:
        wait_until_built(socket)
        poses = straight_poses(np.linspace(-5, 5, 300))
        for serial, pose in enumerate(poses):
            socket.send(json.dumps(view_request(pose, id=serial)))
        image, _ = receive_view(socket, where=lambda answer: answer["id"] == 299)
    assert np.abs(image - seen_at(poses[-1])).max() < 2


def test_a_malformed_message_gets_an_error_and_the_conversation_goes_on(console):
    good = view_request(POSE)
    junk = [
        None,
        True,
        -1,
        10**400,
        1e308,
        float("nan"),
        "x",
        "\ud800",
        [],
        [[]],
        {},
        [{"method": []}],
        [[1e308] * 4] * 4,
    ]
    bad = [b"\x00\xff", "", "{", "[]", "[" * 100_000, '{"type": "site"}', '{"type": "coverage", "depth_mm": NaN}']
    bad += [json.dumps(good | {name: value}) for name in ("type", "like", "image_to_world", "panes") for value in junk]
    bad += [json.dumps(view_request(POSE, method="none")), json.dumps(view_request(0 * POSE))]
    random.Random(0).shuffle(bad)
    with open_socket(console) as socket:
        wait_until_built(socket)
        for message in bad:
            socket.send(message)
            assert receive(socket, "error")[0]["message"]
        for options in ({"radius_mm": -1}, {"no_such": 1}, {"like": 1}, {"self": 1}):
            socket.send(json.dumps(good | {"panes": [{"method": "adaptive", "options": options}]}))
            assert next(iter(options)) in receive(socket, "view")[0]["panes"][0]["error"]
        socket.send(json.dumps(good))
        assert np.abs(receive_view(socket)[0] - seen_at(POSE)).max() < 2


def test_a_huge_message_costs_only_its_own_socket(console):
    with open_socket(console) as bystander, open_socket(console) as socket:
        with pytest.raises(ConnectionClosed):
            socket.send("x" * 2_000_000)
            receive(socket, "error")
        bystander.send(json.dumps(view_request(POSE)))
        assert receive(bystander, "view")[0]["id"] == 1
