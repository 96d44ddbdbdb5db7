"""What the preview server sends beside the preview: doubt, contact and the skin."""

import shutil
import struct
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import dare
from dare.live import PreviewServer, Steering
from tests.conftest import require
from tests.live.peers import PATIENCE_S, Peer, eventually, raw, same_plane, transform
from tests.skin.scenes import at, flat_sweep


@pytest.fixture
def volume():
    return dare.reconstruct(flat_sweep(), device="cpu")


def contact_of(client):
    """(plane, stiffness and cap, force)"""
    plane = client.message("TRANSFORM", "SkinPlane")
    spring, force = (np.frombuffer(client.named(name)[1], ">f8", offset=10) for name in ("SkinSpring", "SkinForce"))
    return plane, spring, force


def test_a_preview_comes_with_its_confidence_and_coverage(volume):
    with PreviewServer(volume, 0) as server, Peer.to(server.address) as client:
        for time_s, pose in enumerate([at(x=12), at(y=-15)], 1):
            client.send(transform(pose, time_s))
            preview, confidence, coverage = (
                client.message(name=name) for name in ("Preview", "Confidence", "Coverage")
            )
            view = volume.preview(pose)
            assert np.abs(confidence.image[0] / 255 - view.confidence).max() < 0.005
            assert np.array_equal(coverage.image[0], view.covered) and 0.1 < view.covered.mean() < 0.9
            for message in (confidence, coverage):
                assert message.timestamp == time_s
                assert same_plane(message.ijk_to_world_matrix, preview.ijk_to_world_matrix)
        assert confidence.image.max() < 128


def test_with_previews_only_nothing_else_is_sent(volume):
    with PreviewServer(volume, 0, previews_only=True) as server, Peer.to(server.address) as client:
        for y in range(3):
            client.send(transform(at(y=y)))
            assert client.read()[0]["device_name"] == "Preview"


def test_each_pose_gets_its_contact_while_an_image_is_still_being_made(volume, monkeypatch):
    finish, preview = threading.Event(), volume.preview
    monkeypatch.setattr(volume, "preview", lambda pose: finish.wait(PATIENCE_S) and preview(pose))
    with PreviewServer(volume, 0) as server, Peer.to(server.address) as client:
        depths_mm = [-4, 3, 100]
        client.send(*(transform(at(1, depth_mm, 2), time_s) for time_s, depth_mm in enumerate(depths_mm, 1)))
        for time_s, push_n in enumerate([0, 1.5, 20], 1):
            plane, spring, force = contact_of(client)
            assert plane.timestamp == time_s
            assert plane.matrix[:3, 2] == pytest.approx([0, -1, 0], abs=1e-3)
            assert np.linalg.det(plane.matrix[:3, :3]) == pytest.approx(1)
            assert plane.matrix[:3, 3] == pytest.approx([1, 60 if push_n == 20 else 0, 2], abs=0.02)
            assert spring == pytest.approx([0.5, 20], abs=1e-3)
            assert force == pytest.approx([0, -push_n, 0], abs=0.01)
        finish.set()


def test_contact_comes_in_the_devices_own_frame_and_units(volume):
    device_to_world = at(0, -7, 3, (90, 0, 0)) @ np.diag([1000, 1000, 1000, 1])  # Its z points up from the skin.
    stylus = at(z=-0.011, turn_deg=(-90, 0, 0))
    steering = Steering(device_to_world=device_to_world)
    with PreviewServer(volume, 0, steering=steering) as server, Peer.to(server.address) as client:
        client.send(transform(stylus))
        plane, spring, force = contact_of(client)
    assert np.allclose(plane.matrix[:3, 2:].T, [(0, 0, 1), (0, 0, -0.007)], atol=1e-4)
    assert spring[0] == pytest.approx(500, abs=1) and force == pytest.approx([0, 0, 2], abs=0.01)


def test_a_device_can_stop_and_start_its_images(volume):
    with PreviewServer(volume, 0) as server, Peer.to(server.address) as client, Peer.to(server.address) as watcher:
        eventually(lambda: server.clients == 2)
        client.send(raw("STP_IMAGE"))
        for time_s in (1, 2):
            client.send(transform(at(), time_s))
            watcher.image_stamped(time_s)
        client.send(transform(at(), 3))
        while (fields := client.read()[0])["timestamp"] != 3:
            assert fields["message_type"] != "IMAGE"
        client.send(raw("STT_IMAGE"))
        assert client.message().timestamp == 3


@pytest.mark.parametrize("error", [MemoryError(), ZeroDivisionError("a slip"), OSError("a disk")])
def test_any_error_in_a_reslice_costs_only_that_preview(volume, monkeypatch, caplog, error):
    def fail(_):
        monkeypatch.undo()
        raise error

    with PreviewServer(volume, 0) as server, Peer.to(server.address) as client:
        monkeypatch.setattr(volume, "preview", fail)
        client.send(transform(at(), 1))
        eventually(lambda: "no preview" in caplog.text)
        client.send(transform(at(), 2))
        assert client.message().timestamp == 2


@pytest.mark.parametrize(("scale", "logged"), [(1, False), (0.001, True)])
def test_a_pose_in_metres_is_named(caplog, scale, logged):
    volume = dare.reconstruct(flat_sweep(y=300, x=-200), device="cpu")
    with PreviewServer(volume, 0) as server, Peer.to(server.address) as client:
        client.send(transform(at(-200 * scale, 290 * scale, 5 * scale)))
        client.message()
    assert ("in metres" in caplog.text) == logged


def test_the_mesh_is_sent_again_when_the_skin_has_grown(volume, monkeypatch):
    monkeypatch.setattr("dare.live.touch._MESH_EVERY_S", 0.01)
    with PreviewServer(volume, 0) as server, Peer.to(server.address) as client:
        (before,) = struct.unpack_from(">I", client.named("Skin")[1])
        volume.add(flat_sweep(x=25))
        (after,) = struct.unpack_from(">I", client.named("Skin")[1])
    assert after == len(volume.skin.mesh().vertices) > before


READER = r"""
#include <iostream>
#include "igtlPolyDataMessage.h"
#include "igtlSensorMessage.h"
#include "igtl_unit.h"

template <class T> typename T::Pointer next() {
    auto header = igtl::MessageHeader::New();
    header->InitPack();
    std::cin.read((char*)header->GetPackPointer(), header->GetPackSize());
    header->Unpack();
    auto message = T::New();
    message->SetMessageHeader(header);
    message->AllocatePack();
    std::cin.read((char*)message->GetPackBodyPointer(), message->GetPackBodySize());
    if (!(message->Unpack(1) & igtl::MessageHeader::UNPACK_BODY)) exit(1);
    return message;
}

int main() {
    auto skin = next<igtl::PolyDataMessage>();
    auto force = next<igtl::SensorMessage>();
    igtlFloat32 point[3];
    std::list<igtlUint32> cell;
    skin->GetPoints()->GetPoint(7, point);
    skin->GetPolygons()->GetCell(7, cell);
    igtl_unit_data unit;
    igtl_unit_unpack(force->GetUnit(), &unit);
    std::cout << skin->GetPoints()->GetNumberOfPoints() << " " << skin->GetPolygons()->GetNumberOfCells();
    for (auto number : point) std::cout << " " << number;
    for (auto index : cell) std::cout << " " << index;
    std::cout << " " << force->GetValue(1) << " " << (unit.unit[0] == IGTL_UNIT_SI_DERIVED_NEWTON && unit.exp[0] == 1);
}
"""


def test_the_cpp_library_reads_the_skin_and_the_force(volume, tmp_path):
    require(Path("/usr/include/openigtlink").is_dir() and shutil.which("g++"), "g++ or libopenigtlink-dev is missing")
    (tmp_path / "reader.cxx").write_text(READER)
    build = ["g++", "-w", "-I/usr/include/openigtlink", "reader.cxx", "-lOpenIGTLink", "-o", "reader"]
    subprocess.run(build, cwd=tmp_path, check=True)
    with PreviewServer(volume, 0) as server, Peer.to(server.address) as client:
        sent = raw("POLYDATA", client.named("Skin")[1])
        client.send(transform(at(y=3)))
        sent += raw("SENSOR", client.named("SkinForce")[1])
    printed = subprocess.run([tmp_path / "reader"], input=sent, capture_output=True, check=True).stdout
    vertices, triangles = volume.skin.mesh()
    expected = [len(vertices), len(triangles), *vertices[7], *triangles[7], -1.5, 1]
    assert np.array(printed.split(), float) == pytest.approx(expected, abs=0.01)


def test_the_example_feels_the_skin_through_the_server(volume, pytestconfig):
    with PreviewServer(volume, 0) as server:
        command = [sys.executable, pytestconfig.rootpath / "examples" / "haptic_loop.py", str(server.address)]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    forces_n = [float(line.split()[-2]) for line in lines]
    # The hand's spring of 0.4 N/mm, drawn 5 mm in, is in series with the skin's 0.5.
    assert np.median(forces_n[5:12]) == pytest.approx(5 / (1 / 0.4 + 1 / 0.5), abs=0.15)
    assert forces_n[0] == forces_n[-1] == 0
