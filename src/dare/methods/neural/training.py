"""Fitting the field to the recorded beams."""

import math
import time
from collections.abc import Callable

import numpy as np
import torch
from scipy.cluster.vq import kmeans

from dare import progress
from dare.arrays import Array
from dare.methods.neural.beams import RecordedBeams
from dare.methods.neural.box import Box
from dare.methods.neural.field import PATTERNS, TissueField, places_along
from dare.methods.neural.scatterers import ScattererFit

_SAMPLES_PER_STEP = 40_000
_LEAST_STEPS_PER_ROUND = 8
_TISSUE_RATE, _NETWORK_RATE = 0.8, 0.01
_SLOWING_STEPS = 100
_CLUSTERED_BEAMS = 2000
_PRIOR = 0.01


class Training:
    """No rate depends on how long it will last, so it may be stopped, looked at and carried on at any step."""

    def __init__(self, recorded: RecordedBeams, box: Box, seed: int, device: str) -> None:
        self.recorded, self.device = recorded, device
        self.steps, self.seconds = 0, 0.0
        count, self._samples = recorded.levels.shape
        self._random = torch.Generator().manual_seed(seed)
        self.field = field = TissueField(box, self._samples)
        network = [weights for name, weights in field.named_parameters() if not name.startswith("tissue")]
        for weights in network:
            bound = weights.shape[-1] ** -0.5
            torch.nn.init.uniform_(weights, -bound, bound, generator=self._random)
        torch.nn.init.zeros_(field.by_depth)
        field.main_directions.copy_(torch.tensor(_main_directions(recorded.beams[:, 2], seed)))
        field.to(device)
        # Adagrad gives each cell the mean of what its own beams ask for, however seldom they come.
        self._tissue = torch.optim.Adagrad(
            field.tissue, _TISSUE_RATE, initial_accumulator_value=_PRIOR, fused=device == "cpu"
        )
        self._scatterers = ScattererFit(field.scatterers)
        self._network = torch.optim.Adam(network, _NETWORK_RATE, betas=(0.9, 0.99), fused=True)
        self._beams_per_step = math.ceil(min(_SAMPLES_PER_STEP / self._samples, count / _LEAST_STEPS_PER_ROUND))
        self._waiting: list[torch.Tensor] = []

    def run(self, seconds: float, steps: float, clock: Callable[[], float] = time.monotonic) -> None:
        """Go on until `seconds` or `steps` have been spent in all."""
        started_s, share = clock() - self.seconds, 0.0
        while share < 1:
            self._step()
            self.seconds = clock() - started_s
            share = max(self.seconds / seconds, self.steps / steps)
            progress.report("Training the neural field", min(share, 1), 1)

    def _step(self) -> None:
        if not self._waiting:
            order = torch.randperm(len(self.recorded.beams), generator=self._random)
            self._waiting = list(order.tensor_split(math.ceil(len(order) / self._beams_per_step)))
        chosen = self._waiting.pop().sort().values.numpy()  # Neighbours read the same cells while those are cached.
        beams, levels = (
            torch.from_numpy(array[chosen]).to(self.device, torch.float32)
            for array in (self.recorded.beams, self.recorded.levels)
        )
        patterns = self.field.pattern_shares(beams[:, None, 2]).argmax(dim=0)[:, 0]
        scatterers = self._scatterers.read(places_along(beams, self._samples), patterns)
        errors = (self.field(beams, scatterers) - levels).nan_to_num()
        self.field.zero_grad()
        errors.square().sum().backward()
        self._network.param_groups[0]["lr"] = _NETWORK_RATE / math.sqrt(1 + self.steps / _SLOWING_STEPS)
        self._tissue.step()
        self._scatterers.step()
        self._network.step()
        self.steps += 1


def _main_directions(directions: Array, seed: int) -> Array:
    """Where the beams have fewer than `PATTERNS` directions, the rest are far from any."""
    some = directions[:: math.ceil(len(directions) / _CLUSTERED_BEAMS)]
    centres, _ = kmeans(some, min(PATTERNS, len(some)), seed=np.random.default_rng(seed))
    return np.pad(centres, ((0, PATTERNS - len(centres)), (0, 0)), constant_values=10)
