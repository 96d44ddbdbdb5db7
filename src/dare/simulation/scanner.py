"""A scanner that draws the frame at any pose."""

import itertools
import zlib

import numpy as np
from numpy.typing import ArrayLike

from dare import progress
from dare.arrays import Array, Floats, Pixels
from dare.errors import DareError
from dare.geometry import checked_pose, checked_poses, checked_vector, pixel_size_mm, probe_to_world
from dare.memory import require_memory
from dare.simulation import echoes
from dare.simulation.display import Display
from dare.simulation.limits import require_within
from dare.simulation.phantom import gelatin_phantom
from dare.simulation.subject import ASSUMED_SPEED_M_S, Subject
from dare.simulation.tissue import Tissue
from dare.simulation.transducer import ELEVATIONAL_WIDTH, LINEAR, Transducer
from dare.workers import in_parallel

_CELL_WAVELENGTHS = 2.5
"""The side of a cell of scatterers. It puts about nine of them under the point-spread function."""


class Scanner:
    """A probe on a phantom. The same seed and pose always give the same frame, and any thread may ask for one."""

    def __init__(
        self,
        seed: int = 0,
        *,
        phantom: Subject | None = None,
        transducer: Transducer = LINEAR,
        tissue: Tissue | None = None,
    ) -> None:
        require_within(0, 2**32, seed=seed)
        self.seed = int(seed)
        self.phantom = phantom or gelatin_phantom()
        self.transducer = transducer
        self.tissue = tissue or Tissue()
        self.shape, self.mask, self.probe = transducer.shape, transducer.mask, transducer.probe
        self._display = Display(transducer, self.seed)
        self._cylinders = np.array(
            [(*solid.through_mm, *solid.axis, solid.radius_mm) for solid in self.phantom.solids()]
        )
        self._cell_mm = _CELL_WAVELENGTHS * transducer.wavelength_mm
        true_per_shown = self.phantom.sound_speed_m_s / ASSUMED_SPEED_M_S
        self._optics = echoes.Optics(
            transducer.sample_mm * true_per_shown,
            transducer.line_mm,
            float(transducer.radius_mm or 0),
            transducer.wavelength_mm * true_per_shown,
            ELEVATIONAL_WIDTH * transducer.wavelength_mm,
            *transducer.extent_mm(transducer.depth_mm * true_per_shown),
            float(transducer.lens_mm),
        )
        self._media = self._media_table()

    def frame(self, image_to_world: ArrayLike, organs_mm: ArrayLike = (0, 0, 0)) -> Pixels:
        """The picture of a probe that is set down at this true pose, so that it presses but does not drag.

        `organs_mm` is how far the breath has moved the organs from rest.
        """
        pose = checked_pose(image_to_world)
        return self._draw(self._probe_to_world(pose), np.zeros(3), checked_vector(organs_mm, "organs_mm"))

    def frames(self, image_to_world: ArrayLike, organs_mm: ArrayLike = (0, 0, 0)) -> Pixels:
        """The pictures of a probe that slides through (N, 4, 4) true poses, dragging the tissue if that is soft."""
        poses = self._probe_to_world(checked_poses(image_to_world))
        require_memory(len(poses) * self.shape[0] * self.shape[1], f"Simulating {len(poses)} frames", "Ask for fewer.")
        touching = (self.phantom.depth_inside_mm(poses[:, :3, 3]) > -0.1).tolist()
        organs = np.broadcast_to(np.asarray(organs_mm, float), (len(poses), 3))
        frames = np.empty((len(poses), *self.shape), np.uint8)
        dragged_mm = self.tissue.dragged_mm(poses, touching)
        drawn = in_parallel(lambda index: self._draw(poses[index], dragged_mm[index], organs[index]), range(len(poses)))
        for index, frame in enumerate(progress.track(drawn, "Simulating", len(poses))):
            frames[index] = frame
        return frames

    def force_n(self, image_to_world: ArrayLike) -> Floats:
        """(N, 3): the force of the skin on the probe at (N, 4, 4) true poses, in the world."""
        return self.tissue.force_n(self.phantom, self.transducer, self._probe_to_world(checked_poses(image_to_world)))

    def _probe_to_world(self, image_to_world: Floats) -> Floats:
        sizes = pixel_size_mm(image_to_world)
        if (wrong := sizes[np.abs(sizes / self.transducer.pixel_mm - 1) > 0.01]).size:
            raise DareError(
                f"The pose has pixels of {wrong[0]:.4g} mm, and this scanner's are {self.transducer.pixel_mm:g} mm.\n"
                "Give the scanner a Transducer with that pixel_mm."
            )
        return probe_to_world(image_to_world, self.probe.face_px)

    def _draw(self, to_world: Floats, dragged_mm: Floats, organs_mm: Floats) -> Pixels:
        optics, (samples, lines) = self._optics, self.transducer.grid
        rotation, face_mm = to_world[:3, :3], to_world[:3, 3]
        displace, to_rest = self.tissue.warps(self.phantom, self.transducer, to_world, dragged_mm)

        cylinders = self._cylinders.copy()
        cylinders[:, :3] = (cylinders[:, :3] + np.outer(self._media[1:, 3], organs_mm) - face_mm) @ rotation
        cylinders[:, 3:6] = cylinders[:, 3:6] @ rotation
        echo, gains = np.zeros((samples, 2, lines), np.float32), np.empty((samples, lines, 3), np.float32)
        echoes.trace_beams(echo, gains, optics, self.transducer.beams, to_rest, cylinders, self._media)

        targets = (self.phantom.targets_mm - face_mm) @ rotation
        echoes.add_targets(echo, gains, optics, displace, targets, 10 ** (self.phantom.target_db / 20))
        if organs_mm.any():
            # The organs take their scatterers with them, as if the probe had moved the other way.
            organ_gains, to_organs = gains * gains[..., 2:], to_world.copy()
            to_organs[:3, 3] -= organs_mm
            self._add_speckle(echo, organ_gains, to_organs, displace)
            gains -= organ_gains
        self._add_speckle(echo, gains, to_world, displace)
        return self._display.picture(echo, zlib.crc32(to_world.astype(np.float32).tobytes()))

    def _add_speckle(self, echo: Array, gains: Array, to_world: Floats, displace: Floats) -> None:
        optics, cell_mm = self._optics, self._cell_mm
        cell_to_probe = np.linalg.inv(to_world) * (cell_mm, cell_mm, cell_mm, 1)
        moved_mm = np.abs(displace[:, 0]).max(axis=0)  # Nothing moves further than the top of its column.
        reach_mm = echoes.SLICE_REACH * optics.slice_mm + np.abs(cell_to_probe[2, :3]).sum() / 2 + moved_mm[2]
        side_mm = optics.half_width_mm + moved_mm[0]
        slab = (-side_mm, side_mm), (optics.top_mm - moved_mm[1], optics.bottom_mm), (-reach_mm, reach_mm), (1,)
        corners = np.array(list(itertools.product(*slab))) @ to_world[:3].T / cell_mm
        cells = np.array([np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0))], np.int64)
        echoes.add_speckle(echo, gains, optics, displace, cell_to_probe, cells, cell_mm, reach_mm, self.seed)

    def _media_table(self) -> Floats:
        """The `media` of `echoes.trace_beams`: a row for the surroundings, then one for each solid."""
        optics = self._optics
        # The squared elevational profile integrates to the root of pi times its width.
        per_sample = optics.sample_mm * optics.line_mm * optics.slice_mm * np.sqrt(np.pi) / self._cell_mm**3
        scatterer = 1 / np.sqrt(echoes.SCATTERERS_PER_CELL * per_sample * self._display.power_gain)
        # Time-gain compensation is set for the main medium, so tissue behind water comes out brighter.
        compensated = self.phantom.main_medium.attenuation_db_cm_mhz
        cm_mhz = 2 * optics.sample_mm / 10 * self.transducer.frequency_mhz
        media = [(self.phantom.outside, False), *((solid.medium, solid.breathes) for solid in self.phantom.solids())]
        return np.array(
            [
                (
                    scatterer * 10 ** (medium.backscatter_db / 20),
                    10 ** ((compensated - medium.attenuation_db_cm_mhz) * cm_mhz / 20),
                    medium.impedance_mrayl,
                    breathes,
                )
                for medium, breathes in media
            ]
        )
