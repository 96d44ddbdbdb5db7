"""The kernel that draws a plan, tile by tile."""

from dare.arrays import Array
from dare.kernels.access import item, scatter, store_fours
from dare.kernels.compile import step
from dare.kernels.lanes import Lanes, any_lane, lowest, on_cpu
from dare.kernels.patches import prefetch_rows
from dare.methods.adaptive import entry as field
from dare.methods.adaptive.blend import FULL_PRESENCE, at_pixel, blend

TILE_PX = 16
_LIKELY_READ = 1 - 1 / FULL_PRESENCE
"""A frame that costs this much more than a tile's cheapest is hidden wherever that one's pass has data."""


@step
def look_ahead(
    thread: Lanes, x: float, y: float, tile: int, spans: Array, lists: Array, entries: Array, addresses: Array
) -> None:
    """Start a tile's pixels on their way to the cache. (x, y) is its middle. Each 16 threads take one of its frames."""
    first = item(spans, 2 * tile)
    for place in range(first + lowest(thread) // 16, item(spans, 2 * tile + 1), 16):
        index, cheapest = item(lists, place), item(entries, item(lists, first) * field.FIELDS + field.COST)
        at = index * field.FIELDS
        if item(entries, at + field.COST) > cheapest + _LIKELY_READ:
            break
        columns = int(item(entries, at + field.COLUMNS))
        u, v = int(at_pixel(entries, at + field.U, x, y)), int(at_pixel(entries, at + field.V, x, y))
        for row in range(v - TILE_PX // 2 - 2, v + TILE_PX // 2 + 2, 4):
            prefetch_rows(thread, item(addresses, 2 * index) + row * columns + u + TILE_PX // 2, columns)


@step
def draw_tiles(
    block: int,
    thread: Lanes,
    tiles: Array,
    rows: int,
    columns: int,
    spans: Array,
    lists: Array,
    entries: Array,
    addresses: Array,
    used: Array,
    image: Array,
    confidence: Array,
) -> None:
    """A grid kernel, with a block for each tile. Sixteen lanes form a square, which few frames cross at any angle."""
    tile, down, across = item(tiles, block), (rows + TILE_PX - 1) // TILE_PX, (columns + TILE_PX - 1) // TILE_PX
    left, top = tile % across * TILE_PX, tile // across % down * TILE_PX
    if on_cpu():
        following = min(tile + 1, len(spans) - 1)
        look_ahead(thread, left + 1.5 * TILE_PX, top + 0.5 * TILE_PX, following, spans, lists, entries, addresses)
    column, row = ((thread & 3) | ((thread >> 2) & 12)) + left, (((thread >> 2) & 3) | ((thread >> 4) & 12)) + top
    inside = (column < columns) & (row < rows)
    if any_lane(inside):
        grey, sure = blend(column, row, tile, spans, lists, entries, addresses, used)
        pixel = (row + tile // (across * down) * rows) * columns + column
        if any_lane((column >= columns) | (row >= rows)):
            scatter(image, pixel, grey, inside)
            scatter(confidence, pixel, sure, inside)
        else:
            store_fours(image, pixel, grey)
            store_fours(confidence, pixel, sure)
