import time
from contextlib import closing

import numpy as np
import pytest

from dare.link import Conditions, SteeringServer
from tests.live.peers import Peer, eventually, probe_at


@pytest.mark.parametrize(("sonographer", "site"), [(True, False), (False, True)])
def test_no_pose_goes_back_unless_both_ends_ask(sites, sonographer, site):
    poses = []
    link = sites(steer=sonographer, on_pose=poses.append if site else None)
    for step in range(20):
        link.receiver.steer(probe_at(step))
        time.sleep(0.01)
    assert not (poses or link.receiver.status.steering or link.sender.status.steering)
    assert link.receiver.connections == 1


def test_a_stall_stops_the_steering_and_no_pose_from_it_is_replayed(sites):
    heard = []
    link = sites(Conditions(round_trip_s=0.1), steer=True, on_pose=heard.append)
    first = eventually(lambda: link.receiver.steer(probe_at(0)) or next(filter(None, heard), None))
    assert np.array_equal(first.probe_to_world, probe_at(0)) and first.age_s >= 0.04
    link.relay.conditions = Conditions(cut=True)
    time.sleep(0.1)
    for step in range(1, 10):
        link.receiver.steer(probe_at(step))
        time.sleep(0.02)
    eventually(lambda: heard[-1] is None)
    time.sleep(0.5)
    before, link.relay.conditions = len(heard), Conditions(round_trip_s=0.1)
    time.sleep(0.2)
    eventually(lambda: link.receiver.steer(probe_at(50)) or any(heard[before:]))
    assert all(np.array_equal(pose.probe_to_world, probe_at(50)) for pose in filter(None, heard[before:]))


def status_code(robot):
    while (message := robot.read())[0]["message_type"] != "STATUS":
        pass
    return int.from_bytes(message[1][:2], "big")


def test_a_robot_reads_poses_with_their_age_and_hears_that_steering_has_stopped(sites, stack):
    server = stack.enter_context(SteeringServer(0))
    link = sites(Conditions(round_trip_s=0.2), steer=True, on_pose=server.show)
    assert server.address.host == "127.0.0.1"
    with closing(Peer.to(server.address)) as robot:
        assert status_code(robot) == 13
        before_s = time.time()
        for _ in range(20):
            link.receiver.steer(probe_at(7))
            time.sleep(0.02)
        assert status_code(robot) == 1
        pose = robot.message("TRANSFORM")
        assert pose.device_name == "TargetToReference" and np.allclose(pose.matrix, probe_at(7), atol=1e-4)
        assert before_s - 0.05 < pose.timestamp < time.time() - 0.05
        assert status_code(robot) == 13
