import numpy as np

import dare
from dare.sweep import FrameStream
from tests.io.files import COUNT, FRAMES, TRUTH


def test_the_passes_of_a_streamed_recording_are_decoded_once_if_read_in_order():
    decoded = []

    def chunks():
        for start in range(0, COUNT, 4):
            decoded.append(start)
            yield FRAMES[start : start + 4]

    pass_of = np.repeat(range(5), [1, 2, 1, 6, 2])
    passes = dare.Sweep(FrameStream(FRAMES.shape, chunks), TRUTH, 10 * pass_of + np.arange(COUNT) / 30).split()

    def check(order):
        for number in order:
            frames = np.concatenate([chunk for _, chunk in passes[number].chunks()])
            assert np.array_equal(frames, FRAMES[pass_of == number])

    check(range(5))
    assert decoded == [0, 4, 8]
    check([3, 0, 4, 2, 2, 3])
