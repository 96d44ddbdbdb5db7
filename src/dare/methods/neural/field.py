"""The field of attenuation, reflection and scattering, and the picture that a beam makes of it."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from dare.methods.neural.box import Box

TISSUE_EVERY = 4
"""The network is asked at every fourth sample of a beam. Only the scatterers are read at each."""
PATTERNS = 3
"""Speckle changes with the beam's direction, so there is a pattern of scatterers for each of these main directions."""
_PATTERN_WIDTH = 0.15
"""In radians: a beam this much further from one main direction than from another hears little of its pattern."""
_TISSUE_GRIDS = ((3, 4, 2), 4), ((8, 12, 4), 4), ((24, 36, 12), 4)
"""Each grid's cell, in the finest cells along x, y and z, and its number of features."""
_HIDDEN = 32


def read(grid: Tensor, places: Tensor) -> Tensor:
    """(channels, beams, samples): a (channels, z, y, x) grid, interpolated at (beams, samples, 3) places."""
    return functional.grid_sample(grid[None], places[None, None], align_corners=True)[0, :, 0]


def places_along(beams: Tensor, count: int, every: int = 1) -> Tensor:
    """(beams, count, 3): the places of the first sample of each beam, and of every so many after it."""
    samples = every * torch.arange(count, device=beams.device, dtype=beams.dtype)
    return torch.addcmul(beams[:, None, 0], beams[:, None, 1], samples[:, None])


class TissueField(nn.Module):
    """Echo = transmission x (reflection + scattering x scatterers), where transmission is what attenuation and
    reflection have left of the beam. Attenuation belongs to the place alone. Reflection and scattering also depend
    on the beam's direction and on the depth below the probe, which brings in the scanner's gain and focus.
    """

    def __init__(self, box: Box, samples: int) -> None:
        super().__init__()
        self.step_mm = TISSUE_EVERY * box.sample_mm
        self.tissue = nn.ParameterList(
            torch.zeros(features, *box.cell_counts(cell)) for cell, features in _TISSUE_GRIDS
        )
        self.scatterers = nn.Buffer(torch.zeros(PATTERNS, *box.cell_counts()))
        self.main_directions = nn.Buffer(torch.zeros(PATTERNS, 3))
        self.by_depth = nn.Parameter(torch.zeros(math.ceil(samples / TISSUE_EVERY) + 1, _HIDDEN))
        features = sum(features for _, features in _TISSUE_GRIDS)
        self.attenuation = nn.Linear(features, 1)
        self.from_tissue = nn.Linear(features, _HIDDEN)
        self.from_direction = nn.Linear(3, _HIDDEN, bias=False)
        self.echo = nn.Sequential(nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 2))

    def forward(self, beams: Tensor, scatterers: Tensor) -> Tensor:
        """(beams, samples) grey levels, 0 to 1 once fitted, given the scatterers at each sample."""
        samples = scatterers.shape[1]
        heard = self.along(beams, samples)[0]
        length = (heard.shape[-1] - 1) * TISSUE_EVERY + 1
        mean, speckle = functional.interpolate(heard, length, mode="linear", align_corners=True)[..., :samples]
        return torch.addcmul(mean, speckle, scatterers)

    def along(self, beams: Tensor, samples: int) -> tuple[Tensor, Tensor]:
        """At every `TISSUE_EVERY`th sample: the tissue's echo as the probe hears it, and the transmission."""
        depths = torch.arange(math.ceil((samples - 1) / TISSUE_EVERY) + 1, device=beams.device, dtype=beams.dtype)
        features = self.features(places_along(beams, len(depths), TISSUE_EVERY))
        echo, reflection = self.echo_of(features, beams[:, None, 2], depths)
        loss_per_mm = 0.1 * functional.softplus(self.attenuation(features)[..., 0] - 3) + 0.05 * reflection
        transmission = torch.exp(-self.step_mm * (loss_per_mm.cumsum(dim=1) - loss_per_mm))
        return echo * transmission, transmission

    def features(self, places: Tensor) -> Tensor:
        return torch.cat([read(grid, places) for grid in self.tissue]).permute(1, 2, 0)

    def echo_of(self, features: Tensor, directions: Tensor, depths: Tensor) -> tuple[Tensor, Tensor]:
        """The mean echo stacked on the strength of its speckle, and the part of it that is reflection."""
        last = len(self.by_depth) - 1
        above, below = depths.floor().clamp(max=last).long(), depths.ceil().clamp(max=last).long()
        by_depth = torch.lerp(self.by_depth[above], self.by_depth[below], depths.frac()[..., None])
        outputs = self.echo(self.from_tissue(features) + self.from_direction(4 * directions) + by_depth)
        outputs = outputs.permute(2, 0, 1).contiguous()
        reflection, scattering = torch.sigmoid(outputs[0] - 3), torch.sigmoid(outputs[1] - 1)
        return torch.stack([reflection + scattering, scattering.sqrt()]), reflection

    def pattern_shares(self, directions: Tensor) -> Tensor:
        """(patterns, beams, samples): how much of each is heard along (beams, samples, 3) directions."""
        apart = (directions - self.main_directions[:, None, None]).square().sum(dim=-1)
        return torch.softmax(-apart / _PATTERN_WIDTH**2, dim=0)

    def scatterers_at(self, places: Tensor, directions: Tensor) -> Tensor:
        return (self.pattern_shares(directions) * read(self.scatterers, places)).sum(dim=0)
