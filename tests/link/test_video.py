import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dare.link.messages import CodedFrame
from dare.link.video import Framing, VideoDecoder, VideoEncoder
from dare.probe import Probe
from tests.link.sites import error_of, speckle_at

PROBE = Probe(face_px=(3.5, 0), apex_px=(3.5, -40))


def coded(encoder, pixels, mask, quantizer):
    layout, data = encoder.encode(pixels, Framing(shape=pixels.shape[:2], mask=mask, probe=PROBE), quantizer)
    facts = {"image_to_world": None, "place": None, "captured_s": None}
    return CodedFrame(layout=layout, quantizer=quantizer, colour=pixels.ndim == 3, data=data, **facts)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 70), st.integers(1, 70), st.booleans(), st.booleans()), max_size=3))
def test_any_run_of_sizes_masks_and_colours_comes_back(settings):
    encoder, decoder, rng = VideoEncoder(), VideoDecoder(), np.random.default_rng(0)
    for rows, columns, has_mask, colour in settings:
        mask = np.ones((rows, columns), bool)
        mask[: rows // 3 * has_mask] = mask[:, : columns // 2 * has_mask] = False
        for quantizer in (26, 0, 26):
            grey = speckle_at(int(rng.integers(99)), (rows, columns))
            pixels = np.stack([grey, grey, grey // 2 + 60], axis=-1) if colour else grey
            back, framing = decoder.decode(coded(encoder, pixels, mask if has_mask else None, quantizer))
            assert framing.probe == PROBE and not back[~mask].any()
            assert error_of(back[mask], pixels[mask]) <= (12 if quantizer else 0)


def test_what_is_masked_has_no_part_in_the_bytes():
    mask = np.ones((64, 64), bool)
    mask[20:30, 10:50] = False
    named = speckle_at(0, (64, 64))
    blank = np.where(mask, named, 255)
    for quantizer in (0, 30):
        assert coded(VideoEncoder(), named, mask, quantizer) == coded(VideoEncoder(), blank, mask, quantizer)


def test_the_quantizer_can_change_from_frame_to_frame():
    encoder = VideoEncoder()
    sizes = [len(coded(encoder, speckle_at(step), None, each).data) for step, each in enumerate((30, 50, 26, 50))]
    assert min(sizes[0], sizes[2]) > 1.5 * max(sizes[1], sizes[3])
