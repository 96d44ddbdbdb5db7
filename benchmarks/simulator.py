"""What a simulated frame and the default simulation cost."""

import numpy as np

from benchmarks.table import Row, timed, times_ms
from dare.simulation import CURVED, LINEAR, Hand, Scanner, simulate


def rows(frames=1000):
    path = Hand().second_sweep(max(frames // 5, 1), np.random.default_rng(0))
    for name, transducer in (("linear", LINEAR), ("curved", CURVED)):
        times = times_ms(Scanner(transducer=transducer).frame, path @ transducer.image_to_probe)
        yield Row(f"Simulated frame, {name} probe", np.median(times), "ms", note="one thread")
    result, seconds = timed(lambda: simulate(frames=frames))
    assert np.array_equal(result.sweep.frames[-1], result.scanner.frame(result.exact_sweep_poses[-1]))
    yield Row(f"Simulating {frames} + {len(result.truth)} frames", seconds, "s", at_most=5)


if __name__ == "__main__":
    print(*rows(), sep="\n")
