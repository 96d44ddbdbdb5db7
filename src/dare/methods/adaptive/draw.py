"""The kernel that draws a plan, tile by tile."""

from dare.arrays import Array
from dare.kernels.access import item, scatter, store_fours
from dare.kernels.compile import step
from dare.kernels.lanes import Lanes, any_lane, first_lane, on_cpu
from dare.kernels.patches import prefetch_rows
from dare.methods.adaptive.blend import blend
from dare.methods.adaptive.entry import ADDRESSES, ENTRY, PIXELS, TILE, VIEWER
from dare.methods.adaptive.looks import LOOK
from dare.methods.adaptive.weights import FULL_PRESENCE, at_pixel

TILE_PX = 16
_LIKELY_READ = 1 - 1 / FULL_PRESENCE
"""A frame that costs this much more than a tile's cheapest is hidden wherever that one's pass has data."""


@step
def _look_ahead(
    thread: Lanes, tile: int, looks: Array, tiles: Array, lists: Array, entries: Array, addresses: Array
) -> None:
    """Start a tile's pixels on their way to the cache. Each 16 threads take one of its frames."""
    first = item(tiles, tile + TILE.start)
    for place in range(first + (first_lane(thread) >> 4), item(tiles, tile + TILE.stop), 16):
        index, cheapest = item(lists, place), item(entries, item(lists, first) * ENTRY.size + ENTRY.least_cost)
        at = index * ENTRY.size
        if item(entries, at + ENTRY.least_cost) > cheapest + _LIKELY_READ:
            break
        x, y = item(tiles, tile + TILE.left) + TILE_PX / 2, item(tiles, tile + TILE.top) + TILE_PX / 2
        columns = int(item(looks, int(item(entries, at + ENTRY.look)) + LOOK.columns))
        u, v = int(at_pixel(entries, at + ENTRY.u, x, y)), int(at_pixel(entries, at + ENTRY.v, x, y))
        pixels = item(addresses, ADDRESSES * index + PIXELS)
        for row in range(v - TILE_PX // 2 - 2, v + TILE_PX // 2 + 2, 4):
            prefetch_rows(thread, pixels + row * columns + u + TILE_PX // 2, columns)


@step
def draw_tiles(
    block: int,
    thread: Lanes,
    chosen: Array,
    rows: int,
    columns: int,
    node_rows: int,
    node_columns: int,
    viewers: Array,
    own: Array,
    looks: Array,
    tiles: Array,
    lists: Array,
    entries: Array,
    addresses: Array,
    used: Array,
    nodes: Array,
    image: Array,
    confidence: Array,
) -> None:
    """A grid kernel with a block for each chosen tile. Sixteen lanes form a square, which few frames cross."""
    tile = item(chosen, block) * TILE.size
    left, top, plane = item(tiles, tile + TILE.left), item(tiles, tile + TILE.top), item(tiles, tile + TILE.plane)
    if on_cpu():
        _look_ahead(thread, min(tile + TILE.size, len(tiles) - TILE.size), looks, tiles, lists, entries, addresses)
    column, row = ((thread & 3) | ((thread >> 2) & 12)) + left, (((thread >> 2) & 3) | ((thread >> 4) & 12)) + top
    inside = (column < columns) & (row < rows)
    if any_lane(inside):
        viewer, first_node = plane * VIEWER.size, plane * node_rows * node_columns
        grey, sure = blend(
            column, row, tile, viewer, first_node, node_columns,
            viewers, own, looks, tiles, lists, entries, addresses, used, nodes,
        )  # fmt: skip
        pixel = (row + plane * rows) * columns + column
        if any_lane((column >= columns) | (row >= rows)):
            scatter(image, pixel, grey, inside)
            scatter(confidence, pixel, sure, inside)
        else:
            store_fours(image, pixel, grey)
            store_fours(confidence, pixel, sure)
