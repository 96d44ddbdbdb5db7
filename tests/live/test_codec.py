import io
import struct
import tracemalloc
from contextlib import suppress

import numpy as np
import pyigtl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pyigtl.messages import MessageBase

from dare.live.codec import BadMessage, BadStream, Message, encode, read_message
from dare.live.contents import POSE_KINDS, image_content, image_of, poses_of, transform_content
from tests.live import peers
from tests.live.peers import raw, rigid, same_plane, spoilt

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=80)
names = st.text(st.characters(min_codepoint=33, max_codepoint=126), max_size=20)
metadata = st.dictionaries(st.text(max_size=12), st.text(max_size=30), max_size=4)
times = st.floats(0, 2**32 - 1)
rigid_poses = st.builds(rigid, st.tuples(*[st.floats(-180, 180)] * 3), st.tuples(*[st.floats(-500, 500)] * 3))
pictures = arrays(np.uint8, st.tuples(st.integers(2, 9), st.integers(2, 9)))
SKEWED = np.array([[0.0854, -0.004, 0, 11], [0, 0.079, 0, 48], [0, 0, 0.08, -0.4], [0, 0, 0, 1]])


def decode(data):
    return read_message(io.BytesIO(data))


def by_pyigtl(data):
    fields = MessageBase.parse_header(data[:58])
    message = MessageBase.create_message(fields["message_type"])
    message.unpack(fields, data[58:])
    return message


def test_the_crc_has_the_published_check_value():
    assert encode(Message("STRING", content=b"123456789"))[50:58].hex() == "6c40df5f0b497347"


def test_time_is_seconds_and_a_binary_fraction():
    assert encode(Message("STATUS", timestamp_s=5.25))[34:42].hex() == "0000000540000000"


@seeded
@given(st.lists(st.tuples(names, st.binary(max_size=99), times, st.none() | metadata), max_size=4))
def test_any_run_of_messages_reads_back(fields):
    sent = [
        Message("ANY", name, body, time, extra or {}, 1 + (extra is not None)) for name, body, time, extra in fields
    ]
    stream = io.BytesIO(b"".join(map(encode, sent)))
    for message in sent:
        got = read_message(stream)
        assert (got.name, got.content, got.metadata) == (message.name, message.content, message.metadata)
        assert got.timestamp_s == pytest.approx(message.timestamp_s, abs=1e-6, rel=0)
    assert read_message(stream) is None


@seeded
@given(rigid_poses, names, st.none() | st.dictionaries(names, names, max_size=4))  # pyigtl packs only ASCII
def test_a_transform_is_byte_for_byte_that_of_pyigtl(pose, name, extra):
    ours = encode(Message("TRANSFORM", name, transform_content(pose), 7.0, extra or {}, 1 + (extra is not None)))
    assert ours == peers.transform(pose, 7.0, name, extra)
    assert np.allclose(poses_of(decode(ours))[0].matrix, pose, atol=1e-4)


@seeded
@given(pictures, rigid_poses)
def test_images_agree_with_pyigtl_in_both_directions(pixels, pose):
    image_to_world = pose @ SKEWED
    theirs = by_pyigtl(encode(Message("IMAGE", "A", image_content(pixels, image_to_world))))
    assert np.array_equal(theirs.image[0], pixels)
    assert same_plane(theirs.ijk_to_world_matrix, image_to_world)
    assert theirs.world_coordinate_system == "ras"
    assert np.linalg.det(theirs.ijk_to_world_matrix) > 1e-4

    got, got_to_world = image_of(decode(peers.image(pixels, image_to_world, metadata={"a": "b"})))
    assert np.array_equal(got, pixels)
    assert same_plane(got_to_world, image_to_world)


@seeded
@given(rigid_poses)
def test_position_and_tdata_give_the_same_pose_as_transform(pose):
    (by_position,) = poses_of(decode(peers.position(pose)))
    _, by_tdata = poses_of(decode(peers.tdata({"Stylus": np.eye(4), "StylusTipToReference": pose})))
    assert np.allclose(by_position.matrix, pose, atol=1e-4)
    assert np.allclose(by_tdata.matrix, pose, atol=1e-4)
    assert by_tdata.name == "StylusTipToReference"


@pytest.mark.parametrize(
    ("numbers", "turn_deg"), [((), 0), ((0, 0, 0.5**0.5), 90), ((0, 0, 3, 3), 90)], ids=["12 bytes", "no w", "not unit"]
)
def test_the_short_forms_of_position(numbers, turn_deg):
    (pose,) = poses_of(decode(raw("POSITION", struct.pack(f">{3 + len(numbers)}f", 1, 2, 3, *numbers))))
    assert np.allclose(pose.matrix, rigid((0, 0, turn_deg), (1, 2, 3)), atol=1e-6)


def test_a_two_dimensional_array_from_pyigtl_keeps_its_place():
    pixels, ijk_to_world = peers.frame_at(0), rigid((10, 20, 30), (1, 2, 3))
    got, image_to_world = image_of(decode(pyigtl.ImageMessage(pixels, ijk_to_world).pack()))
    assert np.array_equal(got, pixels)
    assert same_plane(image_to_world, ijk_to_world[:, [1, 2, 0, 3]])


def test_a_frame_grabbers_colour_is_kept():
    pixels = np.dstack([peers.frame_at(step) for step in range(3)])
    assert np.array_equal(image_of(decode(peers.image(pixels)))[0], pixels)


@pytest.mark.parametrize("array", [np.zeros((1, 4, 4), np.int16), np.zeros((3, 4, 4), np.uint8)], ids=["RF", "3D"])
def test_what_is_no_b_mode_frame_is_refused(array):
    with pytest.raises(BadMessage, match="is not"):
        image_of(decode(pyigtl.ImageMessage(array).pack()))


@seeded
@given(st.integers(50 * 8, 106 * 8 - 1))
def test_any_flipped_bit_in_the_body_or_crc_costs_only_that_message(bit):
    data = bytearray(peers.transform(rigid()) + peers.transform(rigid(), name="Next"))
    data[bit // 8] ^= 1 << bit % 8
    stream = io.BytesIO(data)
    with pytest.raises(BadMessage, match="bad CRC"):
        read_message(stream)
    assert read_message(stream).name == "Next"


def test_a_stream_cut_at_any_byte_says_so():
    data = peers.transform(rigid(), metadata={"TransformStatus": "OK"})
    for size in range(1, len(data)):
        for wanted in (None, ()):
            with pytest.raises(BadStream, match="cut"):
                read_message(io.BytesIO(data[:size]), wanted)


@settings(seeded, max_examples=300)
@given(
    st.sampled_from([peers.image(np.ones((2, 3), np.uint8), metadata={"a": "b"}), peers.position(rigid())]),
    st.sampled_from(["IMAGE", *sorted(POSE_KINDS)]),
    st.integers(0, 3),
    st.dictionaries(st.integers(0, 120), st.integers(0, 255), max_size=6),
    st.sampled_from([0, 5, 12, 48, 70, 999, 999]),
)
def test_a_mangled_body_with_a_good_crc_is_read_or_refused_and_the_next_follows(model, kind, version, changes, size):
    body = bytes(changes.get(at, byte) for at, byte in enumerate(model[58:]))[:size]
    stream = io.BytesIO(raw(kind, body, version=version) + raw("STATUS"))
    with suppress(BadMessage):
        (image_of if kind == "IMAGE" else poses_of)(read_message(stream))
    assert read_message(stream).kind == "STATUS"


def test_neither_an_absurd_size_nor_an_unwanted_body_is_allocated():
    unwanted = io.BytesIO(spoilt(raw("VIDEO", bytes(1 << 22))) + raw("STATUS"))
    absurd = io.BufferedReader(io.BytesIO(raw("IMAGE", size=1 << 33)))
    tracemalloc.start()
    try:
        assert [read_message(unwanted, POSE_KINDS).kind for _ in range(2)] == ["VIDEO", "STATUS"]
        with pytest.raises(BadStream, match="8,589,934,592 bytes"):
            read_message(absurd)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
