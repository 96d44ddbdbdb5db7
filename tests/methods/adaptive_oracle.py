"""`adaptive` in plain NumPy, for linear probes with no mask and no correction: every frame against every pixel."""

import numpy as np

from tests.scenes import world_points

UNCORRECTED = {"follow_tissue": False, "follow_beam": False, "one_pass_in_conflict": False}


def unit(vector):
    return vector / np.linalg.norm(vector)


def key_frames(sweep):
    """Each frame that has moved a pixel from the last such: its neighbours, and how far inside its stretch it is."""
    rows, columns = sweep.shape
    marks = np.array([[0, columns - 1] * 2 + [(columns - 1) / 2], [0, 0, rows - 1, rows - 1, 0], [0] * 5, [1] * 5])
    keys, stretches = [], [[0, 0]]
    for index, pose in enumerate(sweep.image_to_world):
        normal, pixel = unit(np.cross(pose[:3, 0], pose[:3, 1])), np.linalg.norm(pose[:3, :2], axis=0).min()
        key = {"index": index, "pose": pose, "normal": normal, "pixel": pixel, "links": [], "arc": 0}
        if keys:
            last = keys[-1]
            shifts = ((pose - last["pose"]) @ marks)[:3].T
            moved = np.linalg.norm(shifts[:4], axis=1).max()
            key["arc"] = last["arc"] + moved
            if moved < 0.87 * pixel:
                stretches[-1][1] = key["arc"]
                continue
            linked = normal @ last["normal"] >= np.cos(np.radians(20))
            if not linked or abs(shifts[:4].mean(axis=0) @ last["normal"]) >= 5 / 0.84:
                stretches.append([key["arc"], 0])
            if linked:
                gap, travel = min(1.07 * abs(shifts[:4] @ last["normal"]).max(), 5 / 0.84), np.linalg.norm(shifts[4])
                key["links"].append((last, gap, travel))
                last["links"].append((key, gap, travel))
        key["stretch"], stretches[-1][1] = stretches[-1], key["arc"]
        keys.append(key)
    for key in keys:
        key["inside"] = max(min(key["arc"] - key["stretch"][0], key["stretch"][1] - key["arc"]), 0)
    return keys


def cubic(frame, u, v):
    def weights(x, size):
        t, inside = x % 1, (x > 1) & (x < size - 2)
        curved = np.array([-(t**3) + 2 * t**2 - t, 3 * t**3 - 5 * t**2 + 2, -3 * t**3 + 4 * t**2 + t, t**3 - t**2]) / 2
        return np.where(inside, curved, [0 * t, 1 - t, t, 0 * t])

    padded, across, down = np.pad(frame, (1, 2)), weights(u, frame.shape[1]), weights(v, frame.shape[0])
    return sum(down[j] * across[i] * padded[v.astype(int) + j, u.astype(int) + i] for i in range(4) for j in range(4))


def layer(sweep, key, plane, face_mm, points, k_beam, k_normal):
    """One frame's cost, and its presence and grey level at each pixel."""
    pose, (rows, columns) = key["pose"], sweep.shape
    axes = np.column_stack([pose[:3, :2], key["normal"]])
    u, v, distance = np.moveaxis((points - pose[:3, 3]) @ np.linalg.inv(axes).T, -1, 0)
    widest, travel = (0.84 * max([link[field] for link in key["links"]], default=0) for field in (1, 2))
    least, lone = (
        min(0.21 * key["pixel"], 0.21) if len(key["links"]) == 2 else max(0.25, key["pixel"]),
        min(travel, 0.21),
    )
    if abs(distance).min() > max(widest, least, lone):
        return None

    def share_of(frame):
        return min(1, 0.04 + (frame["inside"] / min(3, 1 + np.ptp(distance) / 2)) ** 2)

    gap, share_there = 0 * distance, share_of(key)
    for other, _, _ in key["links"]:
        towards = np.sign(distance) * (distance - (points - other["pose"][:3, 3]) @ other["normal"])
        gap, share_there = np.maximum(gap, towards), np.where(towards > gap, share_of(other), share_there)
    reach = np.maximum(np.minimum(0.84 * gap, max(widest, least, lone)), np.maximum(least, lone - 2 * gap))
    phase = np.minimum(abs(distance) / reach, 1)
    share = share_of(key) + (share_there - share_of(key)) * abs(distance) * gap / np.maximum(gap, reach) ** 2

    sizes, own_sizes = np.linalg.norm(pose[:3, :2], axis=0), np.linalg.norm(plane[:3, :2], axis=0)
    own_v, own_u = np.indices(u.shape)
    off_u = own_u * own_sizes[0] - face_mm - (u - (columns - 1) / 2) * sizes[0]
    off_v = own_v * own_sizes[1] - v * sizes[1]
    inside_mm = np.minimum(
        (np.minimum(u, columns - 1 - u) + 0.5) * sizes[0], (np.minimum(v, rows - 1 - v) + 0.5) * sizes[1]
    )
    feather = np.clip(inside_mm / min(6, abs(off_u).max() + abs(off_v).max() + key["pixel"]), 0, 1)
    near = np.minimum((1 - phase) * 0.84 / 0.68, 1)
    presence = (
        (3 * near**2 - 2 * near**3)
        / (1 + np.minimum(gap * np.minimum(gap, 4 * abs(distance)) / 25, 1))
        * feather**2
        * share
    )
    presence = np.where((phase < 1) & (feather > 0), np.maximum(presence, 1e-9), 0)

    cost = k_beam * np.sqrt(2 - 2 * unit(pose[:3, 1]) @ unit(plane[:3, 1]) + 0.05**2)
    cost += k_normal * np.sqrt(2 - 2 * abs(key["normal"] @ unit(np.cross(plane[:3, 0], plane[:3, 1]))) + 0.05**2)
    cost += (
        np.linalg.norm([*(off[0, 0] + (off[0, 1] - off[0, 0]) * face_mm / own_sizes[0] for off in (off_u, off_v)), 1])
        / 25
    )
    return cost, presence, cubic(sweep.frames[key["index"]], np.clip(u, 0, columns - 1), np.clip(v, 0, rows - 1))


def reslice(sweeps, plane, shape, k_beam=7, k_normal=1.75):
    """(image, covered), for a plane that is not within a pixel of a frame's own pose."""
    points, layers, count, before = world_points(plane, shape), [], sum(map(len, sweeps)), 0
    face_mm = (shape[1] - 1) / 2 * np.linalg.norm(plane[:3, 0])
    for sweep in sweeps:
        for key in key_frames(sweep):
            if (found := layer(sweep, key, plane, face_mm, points, k_beam, k_normal)) and found[1].any():
                age = (count - 1 - before - key["index"]) / max(count, 200)
                layers.append((found[0] + 0.2 * age, found[1].astype(np.float32), found[2].astype(np.float32)))
        before += len(sweep)
    layers.sort(key=lambda found: found[0])
    level, under = np.full(shape, 1e30), np.zeros(shape)
    for cost, presence, _ in layers:
        under += presence
        level = np.where(under > 0, np.minimum(level, cost + np.maximum(1 / (under + 1e-30) - 1 / 2.5, 0.01)), level)
    total, summed = np.zeros(shape), np.zeros(shape)
    for cost, presence, grey in layers:
        weight = presence * np.maximum(level - cost, 0)
        total, summed = total + weight, summed + weight * grey
    return np.clip(summed / np.maximum(total, 1e-300), 0, 255), total > 0
