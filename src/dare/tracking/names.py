"""What the names of coordinate frames say about them."""

import re

from dare.tracking.transforms import Link

IMAGE_TO_WORLD, PROBE_TO_TRACKER = ("Image", "World"), ("Probe", "Tracker")
WORLDS = ("Reference", "Tracker", "World", "Ras", "RAS")
"""The usual names for what a sweep is placed in, the best first."""

_ON_THE_PROBE = re.compile("Image|Probe|Transducer")
_OTHER_TOOL = re.compile("Stylus|Needle|Pointer|Reference")


def is_on_probe(frame: str) -> bool:
    return _ON_THE_PROBE.search(frame) is not None


def is_other_tool(frame: str) -> bool:
    """Whether it is known not to be the probe. A tracker may call the probe's marker anything else."""
    return _OTHER_TOOL.search(frame) is not None and not is_on_probe(frame)


def is_calibration(link: Link) -> bool:
    """Whether both ends are on the probe, so that it says nothing of where the probe is."""
    return all(map(is_on_probe, link))


def places_probe(link: Link) -> bool:
    """Whether it says where the probe is, or where a tool is that may be the probe."""
    return not (is_calibration(link) or is_other_tool(link[0]) or link[0] in WORLDS)
