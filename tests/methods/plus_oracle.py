"""PLUS's rules, written slowly and plainly."""

import itertools

import numpy as np

DIRECTIONS = (
    *((1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (1, 0, 1), (0, 1, 1), (1, -1, 0), (1, 0, -1), (0, 1, -1)),
    *((1, 1, 1), (-1, 1, 1), (1, -1, 1), (-1, -1, 1)),
)


def paste(frames, poses, mask, origin, spacing, counts, interpolation, compounding):
    """(levels, weights), indexed z, y, x. A hole weighs 0. `mask` may hold each pixel's weight."""
    total, weight = np.zeros(counts[::-1]), np.zeros(counts[::-1])
    for frame, pose in zip(frames, poses, strict=True):
        for row, column in np.argwhere(mask):
            place = ((pose @ (column, row, 0, 1))[:3] - origin) / spacing
            level = float(frame[row, column])
            for voxel, share in _shares(place, counts, interpolation):
                if compounding == "mean":
                    total[voxel] += share * mask[row, column] * level
                    weight[voxel] += share * mask[row, column]
                elif interpolation == "nearest":
                    total[voxel], weight[voxel] = max(level, total[voxel]) if compounding == "maximum" else level, 1
                elif share >= 1 / 8 and (compounding == "latest" or level > total[voxel]):
                    total[voxel], weight[voxel] = level, 1
    known = weight >= 1 / 512
    return np.where(known, np.floor(total / np.maximum(weight, 1e-9) + 0.5), 0).astype(np.uint8), weight * known


def _shares(place, counts, interpolation):
    if interpolation == "nearest":
        yield tuple(np.floor(place + 0.5).astype(int)[::-1]), 1.0
    elif (place > -1e-6).all() and (place < counts - 1 + 1e-6).all():
        below = np.floor(np.maximum(place, 0)).astype(int)
        for step in itertools.product((0, 1), repeat=3):
            if (below + step < counts).all():
                yield tuple((below + step)[::-1]), np.prod(1 - np.abs(place - below - step))


def fill_from_cubes(levels, weights, kind, size, least_known, stdev):
    """(levels, which holes were filled)"""
    filled, done = levels.astype(float), np.zeros(levels.shape, bool)
    known = np.argwhere(weights)
    for hole in np.argwhere(weights == 0):
        reaches = np.abs(known - hole).max(axis=1)
        near = known[reaches <= min(size // 2, reaches.min() if kind == "nearest_neighbor" else size)]
        if len(near) / size**3 > least_known:
            distances = np.linalg.norm(near - hole, axis=1)
            bell = np.exp(-0.5 * (distances / stdev) ** 2)
            shares = {
                "gaussian": bell,
                "gaussian_accumulation": bell * np.round(256 * weights[*near.T]),
                "distance_weight_inverse": 1 / distances,
                "nearest_neighbor": None,
            }
            filled[*hole], done[*hole] = np.average(levels[*near.T], weights=shares[kind]), True
    return filled.astype(np.uint8), done


def fill_holes(levels, known, length, wanted):
    directions = np.array(DIRECTIONS)[:, ::-1]
    padded_known, padded = np.pad(known, length), np.pad(levels, length).astype(int)
    filled = levels.copy()
    for hole in np.argwhere(~known):
        sticks = []
        for direction in directions:
            ahead, behind = (hole + length + np.outer(range(length), sign * direction) for sign in (1, -1))
            a, b = (padded_known[tuple(line.T)].argmax() for line in (ahead, behind))
            if a and b and a + b + 1 <= length:
                value = ((b + 1) * padded[tuple(ahead[a])] + a * padded[tuple(behind[b])]) // (a + b + 1)
                sticks.append((1 / ((a + b + 1) * np.linalg.norm(direction)), value))
        if sticks:
            least = sorted(sticks, reverse=True)[:wanted][-1][0]
            weights, values = np.array([stick for stick in sticks if stick[0] >= least]).T
            filled[tuple(hole)] = np.average(values, weights=weights) + 1e-3
    return filled
