"""The records of a plan: `sighting` writes them, and the kernels that make pixels read them."""

import numpy as np

from dare.kernels.records import Record
from dare.kernels.vectors import Affine


class Viewer(Record, number=np.float32):
    """The asked probe on one plane, and the corrections that it gets. x and y are mm along the plane's own axes."""

    x_per_column: float
    x_per_row: float
    y_per_row: float
    pixel_v_mm: float
    fans: float
    """1 if its beams run from an apex. Otherwise 0, and the apex is minus the beams' direction."""
    apex_x: float
    apex_y: float
    k_beam: float
    surveyed: float
    """Whether any of the corrections below applies."""
    presses: float
    """From 0 to 1: how far the skin comes to the asked face."""
    pulls: float
    """This and `fade` are those of `overlap.Give`."""
    fade: float
    air_mm: float
    """How far above its face a frame knows that there is no tissue."""
    relights: float
    separates: float


class Tile(Record, number=np.int32):
    """A square of pixels, or of the survey's nodes. lists[start:stop] are the entries that can touch it."""

    start: int
    stop: int
    left: int
    top: int
    plane: int


class Jitter(Record, number=np.float32):
    """On one of a frame's axes, in its pixels."""

    offset: Affine
    """How far the asked probe stands from the frame's."""
    step_next: float
    """The tracked step to each neighbour."""
    step_previous: float
    still_next: float
    """The part of that step which the picture does not show."""
    still_previous: float
    share: float
    per_range: float


class Entry(Record, number=np.float32):
    """One frame, as one plane's pixels see it."""

    least_cost: float
    """At any pixel. Entries are listed in its order."""
    distance: Affine
    """Signed mm from the frame's plane."""
    reach_mm: float
    least_reach_mm: float
    lone_reach_mm: float
    """How far it reaches on a side where no neighbour lies."""
    cost: float
    gap_next: Affine
    """How much less the distance is from each neighbour's plane."""
    gap_previous: Affine
    u: Affine
    """The frame's column and row."""
    v: Affine
    look: float
    """Where its look starts in the table of looks."""
    pixel_v_mm: float
    per_pixel_v_mm: float
    share: float
    """A factor on the frame's presence, and how it changes on the way to each neighbour."""
    share_to_next: float
    share_to_previous: float
    feather_u: float
    """How fast presence rises inside the picture's border, per pixel."""
    feather_top: float
    feather_bottom: float
    feather_mask: float
    mismatch: float
    """The doubt from the angle between the planes."""
    beam_varies: float
    """Whether the angle between the beams differs from pixel to pixel. If so, `cost` does not hold it yet."""
    beam_angle_squared: float
    fans: float
    """As for the viewer."""
    apex_x: float
    apex_y: float
    apex_off_squared: float
    path_mm: float
    """When it was taken, along the exam's path. The newest frame has 0."""
    most_pull_mm: float
    jitters: float
    sideways: Jitter
    downwards: Jitter


class Node(Record, number=np.float32):
    """What the survey finds at one point of its coarse grid. Pixels take it from the four nodes around them."""

    known: float
    """1 if any frame lies near. If not, the node takes no part."""
    follows: float
    """The share of the step between the two faces by which tissue moves along the beam here."""
    extra_mm: float
    """What gel adds to that."""
    depth_mm: float
    """Under the top of the frames that show. Less than 0 is air."""
    gain: float
    doubt: float
    relight: float
    """From 0 to 1: how far the frames' beams are from the asked one, so that their shadows do not hold."""
    shaded: float
    """Above 0 if any of them has a shadow or an enhancement here."""
    level: float
    """The grey level of plain tissue here, with the pedestal."""
    conflict: float
    """From 0 to 1: how far they disagree."""
    newest_mm: float
    """`Entry.path_mm` of the visit that then shows."""
    reached: float
    """The share of sound that reached one cell above in the frames, and the share of that which got here."""
    passed: float


VIEWER, TILE, JITTER, ENTRY, NODE = (record.offsets() for record in (Viewer, Tile, Jitter, Entry, Node))

PIXELS, EDGE_MAP, ECHO_MAP, ADDRESSES = range(4)
"""The columns of the table that says where an entry's bytes lie. An address may be 0."""
