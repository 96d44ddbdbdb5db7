"""A fitted field, with a record of where it was seen from, and the pictures that it gives."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt, map_coordinates
from torch import Tensor

from dare.arrays import Array
from dare.geometry import pixel_size_mm, to_world
from dare.methods.neural.beams import BeamLayout
from dare.methods.neural.box import REACH_MM, Box
from dare.methods.neural.field import TISSUE_EVERY, TissueField, places_along, read
from dare.methods.neural.training import Training
from dare.probe import Plane, Probe
from dare.store.derived import Arrays
from dare.view import View

_NEARNESS, _TRANSMISSION, _DEPTH, _DIRECTION = 0, 1, 2, slice(3, 6)
"""The channels of the survey: how near a beam came, from 0 to 1, and how the beams there ran."""
_SURVEY_CELL_MM = REACH_MM / 2
_SURVEYED_BEAMS_APART_MM = _SURVEY_CELL_MM * 0.7
_DIRECTION_WIDTH = 0.1
_SAMPLES_AT_ONCE = 250_000
_LEAST_CONFIDENCE = 0.01


@torch.no_grad()
def arrays_of(training: Training, box: Box) -> Arrays:
    """All that a `TrainedField` needs. Weights are kept at half precision, which halves the exam's cache."""
    weights = {name: tensor.half().cpu().numpy() for name, tensor in training.field.state_dict().items()}
    facts = {"steps": training.steps, "train_s": training.seconds, "samples": training.recorded.levels.shape[1]}
    return (
        weights
        | {name: np.array([fact]) for name, fact in facts.items()}
        | {"survey": _survey(training, box).astype(np.float16)}
    )


def _survey(training: Training, box: Box) -> Array:
    counts = box.counts_of(max(_SURVEY_CELL_MM, TISSUE_EVERY * box.sample_mm))
    totals = _sum_beams(training, counts, every=max(1, int(_SURVEYED_BEAMS_APART_MM / box.sample_mm)))
    apart_cells, nearest = distance_transform_edt(totals[..., 0] == 0, return_indices=True)
    survey: Array = np.moveaxis(totals[tuple(nearest)], -1, 0)
    survey /= np.where(survey[0] > 0, survey[0], 1)
    # It goes below 0, so that interpolation puts the edge of what is covered in the right place.
    survey[_NEARNESS] = np.maximum(1 - apart_cells * _SURVEY_CELL_MM / REACH_MM, -1)
    return survey


def _sum_beams(training: Training, counts: tuple[int, ...], every: int) -> Array:
    """(z, y, x, channels): for each cell, the weight of the beams that cross it, and their weighted values.

    The most central direction outweighs the rest, as a plain mean would be a direction that no beam had.
    """
    all_beams, all_levels = training.recorded.beams[::every], training.recorded.levels[::every]
    weights = np.exp((all_beams[:, 2] @ all_beams[:, 2].mean(axis=0, dtype=float)) / _DIRECTION_WIDTH**2)
    sums, last = torch.zeros(math.prod(counts), 6, dtype=torch.float64), torch.tensor(counts[::-1]) - 1
    for part in _parts(*all_levels.shape):
        beams, seen = torch.tensor(all_beams[part]), torch.tensor(~np.isnan(all_levels[part, ::TISSUE_EVERY]))
        depths = torch.arange(seen.shape[1]).float()
        transmission = training.field.along(beams.to(training.device), all_levels.shape[1])[1][:, : len(depths)]
        channels = torch.broadcast_tensors(torch.ones(1), transmission.cpu(), depths, *beams[:, 2].T[..., None])
        values = torch.stack(channels, dim=-1) * torch.tensor(weights[part, None, None])
        places = places_along(beams, len(depths), TISSUE_EVERY)[seen].clamp(-1, 1)
        x, y, z = ((places + 1) / 2 * last).round().long().T
        sums.index_add_(0, (z * counts[1] + y) * counts[2] + x, values[seen])
    return sums.numpy().reshape(*counts, 6)


def _parts(rows: int, samples: int) -> Iterator[slice]:
    step = max(1, _SAMPLES_AT_ONCE // samples)
    return (slice(first, first + step) for first in range(0, rows, step))


class TrainedField:
    def __init__(self, arrays: Arrays, box: Box, device: str) -> None:
        self._box, self._device = box, device
        self.steps = int(arrays["steps"][0])
        self._field = TissueField(box, int(arrays["samples"][0]))
        self._field.load_state_dict({name: torch.tensor(arrays[name]) for name in self._field.state_dict()})
        self._field.to(device).requires_grad_(False)
        self._survey = self._tensor(arrays["survey"]).contiguous()
        self.nbytes = self._survey.nbytes + sum(weights.nbytes for weights in self._field.state_dict().values())

    def view(self, plane: Plane) -> View:
        levels, confidence = self._cut(plane) if plane.probe is None else self._scan(plane, plane.probe)
        covered = confidence > 0
        image = np.rint(255 * levels.clip(0, 1) * covered).astype(np.uint8)
        return View(image, covered * confidence.clip(_LEAST_CONFIDENCE, 1))

    def _scan(self, plane: Plane, probe: Probe) -> Array:
        """Levels and confidence of a probe's view: each of its beams is followed through the field."""
        pose = plane.image_to_world
        layout = BeamLayout(probe, plane.shape, plane.mask, pixel_size_mm(pose), self._box.sample_mm)
        beams = self._tensor(layout.beams(pose, self._box))
        levels = torch.cat([self._levels(beams[part], layout.samples) for part in _parts(len(beams), layout.samples)])
        survey = read(self._survey, places_along(beams, layout.samples // TISSUE_EVERY + 2, TISSUE_EVERY))
        alike = (survey[_DIRECTION] * beams[:, 2].T[..., None]).sum(dim=0)
        confidence = survey[_NEARNESS] * alike.clamp(min=_LEAST_CONFIDENCE) ** 2
        beam, sample = layout.picture_in_samples
        pictures = np.zeros((2, *plane.shape), np.float32)
        for picture, by_beam, every in zip(pictures, (levels, confidence), (1, TISSUE_EVERY), strict=True):
            at = beam, sample / every
            picture[layout.picture] = map_coordinates(by_beam.cpu().numpy(), at, order=1, mode="nearest")
        return pictures

    def _levels(self, beams: Tensor, samples: int) -> Tensor:
        return self._field.forward(beams, self._field.scatterers_at(places_along(beams, samples), beams[:, None, 2]))

    def _cut(self, plane: Plane) -> Array:
        """Levels and confidence of a plain cut. It has no beams, so each place looks as it did to the recorded ones."""
        field, pictures = self._field, np.zeros((2, *plane.shape), np.float32)
        rows, columns = map(np.arange, plane.shape)
        for part in _parts(*plane.shape):
            pixels = np.stack(np.meshgrid(columns, rows[part]), axis=-1)
            places = self._tensor(self._box.place(to_world(plane.image_to_world, pixels)))
            survey = read(self._survey, places)
            directions, depths = survey[_DIRECTION].permute(1, 2, 0), survey[_DEPTH]
            mean, speckle = field.echo_of(field.features(places), directions, depths)[0] * survey[_TRANSMISSION]
            levels = mean + speckle * field.scatterers_at(places, directions)
            pictures[:, part] = torch.stack([levels, survey[_NEARNESS]]).cpu().numpy()
        return pictures

    def _tensor(self, array: Array) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._device)
