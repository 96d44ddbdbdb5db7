import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from dare.tracking.timing import track_at
from dare.tracking.transforms import Track
from tests.io.files import SCALE, probe_at, rigid


def test_poses_between_samples_agree_with_scipys_slerp_even_with_scale():
    rng = np.random.default_rng(0)
    times_s = 1.9e6 + np.cumsum(rng.uniform(0.01, 0.2, 40))
    turns, positions = Rotation.from_rotvec(rng.normal(size=(40, 3))), rng.normal(size=(40, 3))
    wanted_s = rng.uniform(times_s[0], times_s[-1], 200)
    truth = rigid(Slerp(times_s, turns)(wanted_s), np.stack([np.interp(wanted_s, times_s, p) for p in positions.T], 1))
    for scale in (np.eye(4), SCALE @ np.diag([1, 1.2, 4, 1])):
        track = track_at(Track.of(rigid(turns, positions) @ scale), times_s, wanted_s)
        assert track.valid.all()
        np.testing.assert_allclose(track.matrices, truth @ scale, atol=1e-7)


def test_nothing_is_extrapolated_and_no_gap_or_invalid_sample_is_bridged():
    times_s = np.array([0, 0.1, 0.2, 0.3, 1.2, 2.5])
    track = Track.of(probe_at(times_s), [True, True, False, True, True, True])
    expected = {-0.01: 0, -5e-6: 1, 0.05: 1, 0.1: 1, 0.15: 0, 0.2: 0, 0.35: 0, 0.75: 1, 1.8: 0, 2.5: 1, 2.51: 0}
    assert track_at(track, times_s, np.array(list(expected))).valid.tolist() == list(expected.values())
