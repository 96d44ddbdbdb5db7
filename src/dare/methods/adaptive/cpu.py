"""Drawing a plan on the CPU."""

import numpy as np

from dare.arrays import Array, Pixels
from dare.kernels import threads
from dare.kernels.access import scatter, store_fours
from dare.kernels.compile import kernel
from dare.kernels.lanes import lane_numbers
from dare.kernels.threads import jobs
from dare.methods.adaptive.blend import blend
from dare.methods.adaptive.plan import Plan
from dare.store.frames import FrameStore
from dare.store.pages import Pages
from dare.store.snapshot import Snapshot

_TILES_PER_JOB = 8
_TILES_PER_THREAD = 48
"""Below this, waking another thread costs more than it saves."""


class CpuCanvas:
    """Where frames lie and images are drawn. `CudaCanvas` is the same on a GPU."""

    TILE_PX = 16
    nbytes = 0

    def __init__(self, snapshot: Snapshot) -> None:
        self.frames: FrameStore | Pages = snapshot.store

    def take_in(self, ids: Array) -> None:
        """Hear of new frames."""

    def place(self, data: Pixels) -> tuple[Pixels, int]:
        """Bytes where the kernel can read them, and their address."""
        return data, data.ctypes.data

    def blank(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        return np.empty(shape, np.uint8), np.empty(shape, np.float32)

    def draw(self, plan: Plan, tiles: Array, addresses: Array, image: Array, confidence: Array) -> Array:
        """Draw some tiles, and return a flag for each entry that they need, if any address was 0."""
        used = np.zeros(len(plan.entries), np.int32)
        tables = (plan.spans, plan.lists, plan.entries, addresses, used)
        workers = 1 + len(tiles) // _TILES_PER_THREAD
        threads.run(_draw, tiles, plan.tile_px, *tables, image, confidence, most_threads=workers)
        return used

    def fetch(self, image: Array) -> Pixels:
        return image


@kernel
def _draw(
    tickets: Array,
    tiles: Array,
    tile_px: int,
    spans: Array,
    lists: Array,
    entries: Array,
    addresses: Array,
    used: Array,
    image: Array,
    confidence: Array,
) -> None:
    # Lanes form a 4x4 square, which few frames cross whichever way the plane lies.
    lane = lane_numbers()
    _, rows, columns = image.shape
    down, across = -(-rows // tile_px), -(-columns // tile_px)
    for job in jobs(tickets, -(-len(tiles) // _TILES_PER_JOB)):
        for tile in tiles[job * _TILES_PER_JOB : (job + 1) * _TILES_PER_JOB]:
            plane, top, left = tile // (down * across), tile // across % down * tile_px, tile % across * tile_px
            for y in range(top, min(top + tile_px, rows), 4):
                for x in range(left, min(left + tile_px, columns), 4):
                    column, row = x + (lane & 3), y + (lane >> 2)
                    grey, sure = blend(column, row, tile, spans, lists, entries, addresses, used)
                    pixel = (plane * rows + row) * columns + column
                    if x + 4 <= columns and y + 4 <= rows:
                        store_fours(image, pixel, grey)
                        store_fours(confidence, pixel, sure)
                    else:
                        scatter(image, pixel, grey, (column < columns) & (row < rows))
                        scatter(confidence, pixel, sure, (column < columns) & (row < rows))
