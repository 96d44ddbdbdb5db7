"""A recording's options, poses and images, as `dare.tracking` takes them."""

from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from dare.arrays import Floats
from dare.errors import DareError
from dare.io.calibration_file import read_calibration
from dare.io.footage import Footage
from dare.io.matching import match_poses
from dare.io.options import ReadOptions
from dare.io.poses import Poses, square_matrices, without_placeholders
from dare.io.readers import file_beside, open_poses
from dare.plus_config import PlusConfig, read_config
from dare.tracking.given import Images, Measured, Setup
from dare.tracking.timing import track_at
from dare.tracking.transforms import Link, Track, capitalised, link_of, name_of
from dare.tracking.units import in_mm
from dare.tracking.values import values_in_fields

_POSE_NAMES = ("poses.csv", "poses.tsv", "poses.txt", "poses.npy")
_CALIBRATION_NAMES = ("image_to_probe.txt", "calibration.txt", "calibration.csv", "calib_matrix.csv")


def config_of(options: ReadOptions) -> PlusConfig | None:
    return None if options.config is None else read_config(options.config)


def setup_of(options: ReadOptions, config: PlusConfig | None) -> Setup:
    calibration = options.calibration
    if isinstance(calibration, Path):
        calibration = read_calibration(calibration)
    elif calibration is not None:
        calibration = square_matrices(calibration[None], "calibration")[0]
    width_mm, depth_mm = options.probe_width_mm, options.probe_depth_mm
    return Setup(
        config_name=config.path.name if config else None,
        fixed=config.transforms if config else {},
        config_image_frame=config.image_frame if config else None,
        calibration=calibration,
        image_frame=capitalised(options.image_frame) if options.image_frame else None,
        reference=options.reference or (config.reference_frame if config else None),
        tool=(link_of(options.tool) or [capitalised(options.tool)])[0] if options.tool else None,
        pixel_mm=options.pixel_mm,
        probe_size_mm=(width_mm, depth_mm) if width_mm and depth_mm else None,
        unit_mm=options.unit_mm,
    )


def images_of(footage: Footage) -> Images:
    def own_calibration() -> Floats | None:
        path = file_beside(footage, _CALIBRATION_NAMES) if footage.names else footage.calibration
        return None if path is None else read_calibration(path)

    assert footage.frames is not None
    return Images(
        name=footage.path.name,
        count=footage.count,
        shape=footage.frames.shape[1:],
        pixel_mm=footage.pixel_mm,
        pixel_to_image=footage.pixel_to_image,
        pixel_aspect=footage.pixel_aspect,
        centred=footage.centred,
        own_calibration=own_calibration,
        doubts=footage.doubts,
    )


@dataclass(frozen=True, kw_only=True)
class Joined:
    """What was measured, with one entry for each frame."""

    measured: Measured
    timestamps_s: Floats | None
    values: dict[str, Floats]
    by: str | None
    """How separate poses were matched to the frames."""
    doubts: tuple[str, ...]
    """What was assumed of the frames and of the poses."""


def join_poses(footage: Footage, options: ReadOptions) -> Joined:
    sources = _pose_sources(footage, options)
    named = all(poses.named for poses in sources)
    transforms = _own_transforms(footage, options) if named else {}
    with_frames = bool(transforms) and not sources
    values = values_in_fields(footage.frame_fields, footage.count) | footage.values
    times_s, by, doubts = footage.timestamps_s, None, footage.doubts
    for poses in sources:
        match = match_poses(footage, replace(poses, transforms=without_placeholders(poses.transforms)), options)
        transforms, values = transforms | match.transforms, values | match.values
        times_s, by, doubts = match.timestamps_s, f"{match.by}, from {poses.name}", doubts + poses.doubts + match.doubts
    if named:
        transforms = {link: in_mm(link, track, options.unit_mm) for link, track in transforms.items()}
    measured = Measured(
        name=" with ".join(poses.name for poses in sources) or footage.path.name,
        transforms=transforms,
        named=named,
        with_frames=with_frames,
        places_pixels=footage.places_pixels or (not options.poses and any(poses.is_matrix_list for poses in sources)),
        unit_mm=(options.unit_mm or 1.0) if named else sources[0].unit_mm,
    )
    return Joined(measured=measured, timestamps_s=times_s, values=values, by=by, doubts=doubts)


def _pose_sources(footage: Footage, options: ReadOptions) -> list[Poses]:
    if options.poses:
        sources = [open_poses(source, options) for source in options.poses]
        if len(sources) > 1 and not all(poses.named for poses in sources):
            raise DareError(
                "A recording takes one pose table. Several --poses are for PLUS or Slicer tracker files whose "
                "transforms have names such as ProbeToTracker."
            )
        for one, other in combinations(sources, 2):
            if shared := one.transforms.keys() & other.transforms.keys():
                raise DareError(
                    f"{one.name} and {other.name} both hold {name_of(min(shared))}.\n"
                    "Pass only the one that belongs to this recording."
                )
        return sources
    if footage.poses or footage.transforms:
        return [footage.poses] if footage.poses else []
    own_table = footage.path.with_suffix(".csv") if footage.path.is_file() else None
    if table := own_table if own_table and own_table.is_file() else file_beside(footage, _POSE_NAMES):
        return [open_poses(table, options)]
    if footage.count == 1:
        picture = "one colour picture, such as a screenshot," if footage.colour else "one picture"
        raise DareError(f"{footage.path.name} is {picture} with no pose, and not a tracked sweep.")
    raise DareError(
        f"{footage.path.name} has {footage.count} frames and no poses.\n"
        "Pass the pose table or the tracker's recording with --poses."
    )


def _own_transforms(footage: Footage, options: ReadOptions) -> dict[Link, Track]:
    transforms = without_placeholders(footage.transforms)
    if not (options.time_offset_s and transforms) or options.poses:
        return transforms
    if footage.timestamps_s is None:
        raise DareError(f"--time-offset-s needs times, and {footage.path.name} has none.\nPass --frame-rate-hz.")
    times_s = footage.timestamps_s
    return {
        link: track_at(track, times_s, times_s + options.time_offset_s, options.gap_limit_s)
        for link, track in transforms.items()
    }
