import numpy as np

from dare.kernels import threads
from dare.kernels.access import gather, load_run, scatter, store_fours, store_run, word_at
from dare.kernels.compile import kernel
from dare.kernels.lanes import any_lane, exp, floor, lane_numbers, larger, smaller, sqrt, to_int, where
from dare.kernels.threads import jobs


@kernel
def arithmetic(x, out):
    lane = lane_numbers()
    value = load_run(x, lane)
    store_run(out, lane, where((value > 0) & (lane != 3), sqrt(abs(value)) / 3, exp(-value * 0.1)) + floor(value))
    store_run(out, lane + 16, larger(smaller(to_int(value * 9), 5), -4) << 1)
    return any_lane(value > 100), any_lane(value < 0)


def test_lanes_compute_what_numpy_does():
    x, out = np.random.default_rng(0).normal(size=16).astype(np.float32), np.zeros(32, np.float32)
    assert arithmetic(x, out) == (False, True)
    chosen = np.where((x > 0) & (np.arange(16) != 3), np.sqrt(abs(x)) / 3, np.exp(-x * 0.1))
    np.testing.assert_allclose(out[:16], chosen + np.floor(x), atol=1e-6)
    np.testing.assert_array_equal(out[16:], 2 * np.clip(np.trunc(x * 9), -4, 5))


@kernel
def shuffle(source, address, words, scattered, square):
    lane = lane_numbers()
    store_run(words, lane, word_at(address, lane * 3, lane < 15))
    scatter(scattered, 15 - lane, gather(source, lane * 2, True), lane > 0)
    store_fours(square, (lane >> 2) * 6 + (lane & 3), lane)


def test_lanes_reach_the_memory_they_name():
    source = np.arange(200, 256, dtype=np.uint8)
    words, scattered, square = np.zeros(16, np.int32), np.zeros(16, np.uint8), np.zeros((4, 6), np.uint8)
    shuffle(source, source.ctypes.data, words, scattered, square)
    assert words.tolist() == [source[3 * i : 3 * i + 4].view("<i4")[0] for i in range(15)] + [0]
    assert scattered.tolist() == [*source[30:0:-2], 0]
    np.testing.assert_array_equal(square, np.pad(np.arange(16).reshape(4, 4), ((0, 0), (0, 2))))


@kernel
def count_visits(tickets, visits):
    for job in jobs(tickets, len(visits)):
        visits[job] += 1


def test_threads_do_each_job_once():
    visits = np.zeros(100_000, np.int64)
    threads.run(count_visits, visits)
    assert (visits == 1).all()
