"""The float32 fields of an entry: one frame, as one plane's pixels see it. `plan` writes them and `blend` reads them.

The first seven are affine in the plane's pixel, and take three places each: at the first pixel, per column, per row.
"""

DISTANCE, GAP_NEXT, GAP_PREVIOUS = 0, 3, 6
"""Signed mm from the frame's plane, and how much less that is from each neighbour's plane."""
U, V = 9, 12
"""The frame's column and row."""
OFFSET_U, OFFSET_V = 15, 18
"""How far, in the frame's pixels, the asked probe stands from the frame's."""

COST, MISMATCH, REACH, LEAST_REACH = range(21, 25)
SHARE, SHARE_TO_NEXT, SHARE_TO_PREVIOUS = range(25, 28)
"""A factor on the frame's presence, and how it changes on the way to each neighbour."""
LEFT, RIGHT, TOP, BOTTOM, COLUMNS, FEATHER_U, FEATHER_V, FEATHER_EDGE = range(28, 36)

K_BEAM = 36
"""Above 0 for a curved probe, whose beam is compared at each pixel. Lengths are mm along the plane's own axes."""
X_PER_COLUMN, X_PER_ROW, Y_PER_ROW, APEX_X, APEX_Y, APEX_OFF_SQUARED, OWN_APEX_X, OWN_APEX_Y = range(37, 45)

FOLLOWS, MOST_SHIFT_U, MOST_SHIFT_V, DEPTH_AT_ROW_0, DEPTH_PER_ROW = range(45, 50)
SIDEWAYS, DOWNWARDS = 50, 58
"""Where the tissue model's fields for each axis start:"""
STEP_NEXT, STEP_PREVIOUS, STILL_NEXT, STILL_PREVIOUS, JITTER, PER_JITTER_RANGE, SURFACE, PER_TISSUE_RANGE = range(8)

FIELDS = 66

FEATHER_MM = 4.0
"""A frame's presence fades over this much of its border, so that its edge leaves no seam."""
