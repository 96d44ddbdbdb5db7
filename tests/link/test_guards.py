"""Invitations, and what the sonographer's end does with callers who lack one or break the protocol."""

import os
import socket
import ssl
import struct
import zlib
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from msgspec.structs import replace

from dare.errors import DareError
from dare.link import Invitation, LinkReceiver, LinkSender, messages
from dare.link import invitation as invitations
from dare.link.messages import CodedFrame, ExamPlace, Hello, Piece, Run, pack, pack_matrix
from dare.link.video import Framing, VideoEncoder
from dare.live import Address
from dare.store.exam import Exam
from tests.link.sites import MASK, SHAPE, frame, pose_at, speckle_at
from tests.live.peers import PATIENCE_S, eventually, probe_at

HERE = Address("127.0.0.1", 18950)


@pytest.fixture
def expired(invitation, monkeypatch):
    class LastWeek(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) - timedelta(days=7)

    with monkeypatch.context() as patch:
        patch.setattr(invitations, "datetime", LastWeek)
        return Invitation.write(invitation, HERE)


def hangs_up(connected):
    connected.settimeout(PATIENCE_S)
    with connected, suppress(ConnectionError, ssl.SSLError):
        while connected.recv(1 << 16):
            pass
    return True


def framed(data):
    return struct.pack(">I", len(data)) + data


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_an_invitation_is_private_lasts_a_day_and_is_kept_across_restarts(invitation):
    with LinkReceiver(invitation, Exam(), listen="127.0.0.1:0") as first:
        text = invitation.read_bytes()
    with LinkReceiver(invitation, Exam(), listen="127.0.0.1:0") as second:
        assert (second.address, invitation.read_bytes()) == (first.address, text)
    assert invitation.stat().st_mode & 0o777 == 0o600
    assert first.invitation.address == first.address
    assert timedelta(hours=23) < first.invitation.expires - datetime.now(UTC) <= timedelta(hours=24)


def test_an_invitation_survives_mail_and_notepad(sites, stack, invitation, tmp_path):
    link = sites()
    link.sender.close()
    (copy := tmp_path / "copy.txt").write_bytes(b"\xef\xbb\xbf" + invitation.read_bytes().replace(b"\n", b"\r\n"))
    sender = stack.enter_context(LinkSender(copy, Exam()))
    eventually(lambda: sender.status.connected)


def test_an_altered_invitation_is_refused_without_being_quoted(invitation):
    original = Invitation.write(invitation, HERE)
    text, rng, refused = invitation.read_bytes(), np.random.default_rng(0), 0
    for at in rng.integers(text.index(b"-----"), len(text), 300):
        invitation.write_bytes(text[:at] + (b"B" if text[at] == ord("A") else b"A") + text[at + 1 :])
        try:
            assert Invitation.read(invitation) == original  # A few bits of the text carry nothing.
        except DareError as error:
            assert str(error) == f"{invitation} is not a DARE invitation, or has been altered."
            refused += 1
    assert refused > 290


def test_another_file_is_not_written_over(invitation):
    invitation.write_text("notes")
    with pytest.raises(DareError, match="not a DARE invitation"):
        LinkReceiver(invitation, Exam(), listen="127.0.0.1:0")
    assert invitation.read_text() == "notes"


def test_an_expired_invitation_is_refused_at_the_site_and_renewed_by_the_sonographer(expired, invitation, cli):
    outcome = cli("send", invitation)
    assert outcome.code == 1 and "expired on" in outcome.err
    with LinkReceiver(invitation, Exam(), listen="127.0.0.1:0") as receiver:
        assert not receiver.invitation.expired and receiver.invitation.label != expired.label


def test_the_sonographers_end_checks_the_expiry_itself(expired, invitation, monkeypatch):
    monkeypatch.setattr(Invitation, "expired", False)
    trusting = expired.tls(server=False)
    trusting.verify_mode = ssl.CERT_NONE
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    with LinkReceiver(invitation, Exam(), listen=address) as receiver:
        caller = trusting.wrap_socket(socket.create_connection(receiver.address))
        with suppress(OSError):
            caller.sendall(framed(pack(Hello(version=1, steering=False, runs=[Run(name="run", count=0)]))))
        assert hangs_up(caller) and receiver.connections == 0


def test_strangers_and_wrong_invitations_are_turned_away_and_disturb_nothing(sites, stack, tmp_path, caplog):
    link = sites()
    address, wrong = link.receiver.address, Invitation.write(tmp_path / "wrong", link.receiver.address)
    silent = [stack.enter_context(socket.create_connection(address)) for _ in range(70)]
    talker = socket.create_connection(address)
    talker.sendall(b"GET / HTTP/1.1\r\n\r\n")
    assert hangs_up(talker) and hangs_up(silent[0])
    for context in (wrong.tls(server=False), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        assert hangs_up(context.wrap_socket(socket.create_connection(address)))
    with LinkSender(wrong.path, Exam()) as sender:
        assert "did not answer for the invitation" in str(eventually(lambda: sender.error))
    with LinkSender(link.receiver.invitation.path, Exam()):
        eventually(lambda: "no link: another site is linked" in caplog.text)
    link.send_one_by_one(map(frame, range(3)))
    assert (len(link.received()), link.receiver.connections) == (3, 1)
    assert not any(line in caplog.text for line in link.receiver.invitation.path.read_text().splitlines())


def bad_messages():
    framing = Framing(shape=SHAPE, mask=MASK, probe=frame(0).probe)
    layout, data = VideoEncoder().encode(speckle_at(0), framing, 30)
    place = ExamPlace(run=0, pass_number=0, number=0, timestamp_s=0, values={})
    pose = pack_matrix(pose_at(0))
    good = CodedFrame(
        layout=layout, quantizer=30, colour=False, data=data, image_to_world=pose, place=place, captured_s=0
    )
    changes = [
        {"layout": None},
        {"layout": replace(layout, shape=(60000, 60000))},
        {"layout": replace(layout, shape=(16, 16), mask=None)},
        {"layout": replace(layout, mask=zlib.compress(bytes(1 << 22)))},
        {"data": b""},
        {"data": b"not a frame"},
        {"quantizer": 0},
        {"image_to_world": pack_matrix(np.full((4, 4), np.nan))},
        {"place": replace(place, run=5)},
        {"place": replace(place, timestamp_s=np.inf)},
    ]
    yield from (framed(pack(replace(good, **change))) for change in changes)
    yield struct.pack(">I", messages.MAX_MESSAGE_BYTES + 1)
    yield framed(pack(Piece(data=b"junk", last=True)))
    yield from (framed(np.random.default_rng(seed).bytes(40)) for seed in range(5))


def test_an_oversized_or_malformed_message_costs_only_its_connection(sites, stack, invitation, caplog):
    link = sites()
    tls = link.receiver.invitation.tls(server=False)

    def refused(data):
        caller = tls.wrap_socket(socket.create_connection(link.receiver.address))
        caller.sendall(data)
        return hangs_up(caller)

    bad = list(bad_messages())
    assert all(map(refused, bad))
    link.send_one_by_one([frame(0)])
    assert link.receiver.connections == 1
    link.received()
    link.sender.close()
    eventually(lambda: link.receiver.hung_up)
    shown, greeting = len(link.shown), framed(pack(Hello(version=1, steering=False, runs=[Run(name="a", count=0)])))
    assert all(refused(greeting + data) for data in bad)
    assert "nothing came in time" not in caplog.text
    assert (len(link.shown), link.receiver.recorded, link.receiver.error) == (shown, 1, None)
    link.sender = stack.enter_context(LinkSender(invitation, Exam()))
    link.send_one_by_one([frame(1)])
    assert len(link.received()) == 2


def test_a_capture_holds_no_pixel_and_no_pose(sites):
    steered = []
    link = sites(steer=True, on_pose=steered.append)
    link.send_one_by_one(map(frame, range(6)))
    eventually(lambda: link.receiver.steer(probe_at(3)) or any(steered))
    eventually(lambda: link.shown[-1].lossless)
    captured, sent = bytes(link.tap.captured), link.site_exam.snapshot
    coded = VideoEncoder().encode(speckle_at(5), Framing(shape=SHAPE, mask=MASK, probe=frame(0).probe), 0)[1]
    numbers = [sent.image_to_world[0, 0, 3], probe_at(3)[0, 0], sent.timestamps_s[1]]
    secrets = [struct.pack(form, number) for number in numbers for form in ("<d", ">d", "<f", ">f")]
    secrets += [coded[100:108], speckle_at(5)[20, 40:48].tobytes(), link.sender.name.encode(), b"dare-link"]
    assert len(captured) > len(coded) and not any(secret in captured for secret in secrets)
    assert len(zlib.compress(captured)) > 0.95 * len(captured)
