"""Fitting the scatterers, which are most of the field's weights, at a cost that does not depend on their number.

PyTorch's own interpolation gives a gradient for every cell, and its optimisers visit them all. Here a step reads and
changes only the cells around its samples.
"""

import itertools

import torch
from torch import Tensor

_RATE = 0.08
_PRIOR = 0.0005
"""Where Adagrad's sums start, so that a cell which a beam merely grazes takes a small step."""


class ScattererFit:
    """Adagrad on a (patterns, z, y, x) grid. Call `read`, then `backward` on the loss, then `step`."""

    def __init__(self, grid: Tensor) -> None:
        self._cells = grid.view(-1)
        self._squares = torch.full_like(self._cells, _PRIOR)
        self._pattern_stride, *strides = grid.stride()
        self._strides = grid.new_tensor(strides[::-1], dtype=torch.long)[:, None, None]
        self._last = grid.new_tensor(grid.shape[:0:-1])[:, None, None] - 1
        corners = torch.tensor(list(itertools.product((0, 1), repeat=3)), device=grid.device)
        self._corners = (corners[..., None, None] * self._strides).sum(dim=1)

    def read(self, places: Tensor, patterns: Tensor) -> Tensor:
        """(beams, samples): each beam's own pattern, interpolated at (beams, samples, 3) places."""
        at = (places.permute(2, 0, 1).contiguous().clamp(-1, 1) + 1) / 2 * self._last
        below = at.floor().minimum(self._last - 1)
        x, y, z = torch.stack([1 - (at - below), at - below], dim=1)
        self._weights = (x[:, None, None] * y[:, None] * z).flatten(0, 2)
        first = (below.long() * self._strides).sum(dim=0) + self._pattern_stride * patterns[:, None]
        self._indexes = (first + self._corners).view(-1)
        around = self._cells.index_select(0, self._indexes).view_as(self._weights)
        values: Tensor = (around * self._weights).sum(dim=0).requires_grad_()
        self._values = values
        return values

    def step(self) -> None:
        assert self._values.grad is not None
        gradients = (self._weights * self._values.grad).view(-1)
        self._squares.index_add_(0, self._indexes, gradients.square())
        steps = gradients * self._squares.index_select(0, self._indexes).rsqrt()
        self._cells.index_add_(0, self._indexes, steps, alpha=-_RATE)
