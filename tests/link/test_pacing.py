"""The pacer against a model of a link, in simulated time."""

import heapq

import numpy as np
import pytest

from dare.link.pacing import BEAT_S, PADDING_BYTES, Pacer

CLOCK_OFFSET_S = -12345.6


def run(mbit_s_at, round_trip_s, seconds, loss=0.0, jitter_s=0.0):
    """A sender that always has more. Returns (time sent, size, time in queues) of each message, and the pacer."""
    rng, pacer, receipts, log = np.random.default_rng(0), Pacer(), [], []
    free_s = last_s = beat_s = 0.0

    def send(size, now_s):
        nonlocal free_s, last_s
        queued_s = max(0, free_s - now_s)
        free_s = now_s + queued_s + size * 8e-6 / mbit_s_at(now_s + queued_s)
        resent_s = round_trip_s * (rng.random() < loss * size / 1448)
        last_s = max(last_s, free_s + round_trip_s / 2 + resent_s + rng.uniform(0, jitter_s))
        heapq.heappush(receipts, (last_s + round_trip_s / 2, last_s))
        pacer.sent(size, now_s)
        log.append((now_s, size, queued_s))

    send(50, 0)
    send(PADDING_BYTES, 0)
    for now_s in np.arange(0, seconds, 0.002):
        while receipts and receipts[0][0] <= now_s:
            pacer.answered(heapq.heappop(receipts)[1] + CLOCK_OFFSET_S, now_s)
        if now_s >= beat_s:
            send(60, beat_s := now_s)
            beat_s += BEAT_S
        if now_s > round_trip_s and pacer.free_s <= now_s + 0.008 and pacer.overdue_s(now_s) < 0.12:
            send(max(1200, int(0.015 * pacer.bytes_per_s)), now_s)
    return np.array(log), pacer


def mbit_s_in(log, start_s, stop_s):
    return log[(log[:, 0] >= start_s) & (log[:, 0] < stop_s), 1].sum() * 8e-6 / (stop_s - start_s)


@pytest.mark.parametrize("mbit_s", [0.25, 1, 5, 50])
@pytest.mark.parametrize("round_trip_s", [0.02, 0.6])
def test_the_link_is_used_and_its_queue_stays_short(mbit_s, round_trip_s):
    log, pacer = run(lambda _: mbit_s, round_trip_s, 30)
    assert mbit_s_in(log, 10, 30) > 0.8 * mbit_s
    assert np.percentile(log[log[:, 0] > 5, 2], 95) < 0.15
    assert pacer.clocks.offset_s == pytest.approx(CLOCK_OFFSET_S, abs=0.01)


def test_the_rate_follows_the_link_down_and_up_again():
    log, _ = run(lambda at_s: 1 if 10 < at_s < 20 else 5, 0.3, 35)
    assert log[(log[:, 0] > 13), 2].max() < 0.2
    assert 0.7 < mbit_s_in(log, 14, 20) < 1.05
    assert mbit_s_in(log, 26, 35) > 4


@pytest.mark.parametrize("trouble", [{"loss": 0.005}, {"jitter_s": 0.04}], ids=str)
def test_loss_and_jitter_are_not_taken_for_a_thin_link(trouble):
    log, _ = run(lambda _: 1, 0.6, 120, **trouble)
    assert mbit_s_in(log, 60, 120) > 0.6


def test_an_idle_link_whose_delay_grows_keeps_its_rate():
    pacer = Pacer()
    for size, sent_s, arrived_s in [(50, 0, 0.1), (PADDING_BYTES, 0, 0.12)]:
        pacer.sent(size, sent_s)
        pacer.answered(arrived_s, arrived_s + 0.1)
    before = pacer.bytes_per_s
    for sent_s in np.arange(1, 10, BEAT_S):
        pacer.sent(60, sent_s)
        pacer.answered(sent_s + 0.3, sent_s + 0.6)
    assert (pacer.bytes_per_s, pacer.clocks.round_trip_s) == (before, pytest.approx(0.6))
