"""Records that kernels share with Python, each declared once by its named fields.

    class Disc(Record, number=np.float32):
        centre: Vector
        radius: float

`Disc.zeros(5)` is a table of them. Python and plain kernels write `discs[2].radius`. A grid kernel gets `flat(discs)`,
and with `DISC = Disc.offsets()` reads `item(discs, 2 * DISC.size + DISC.radius)`.
"""

from collections import namedtuple
from inspect import get_annotations
from typing import Any, ClassVar, get_args

import numpy as np

from dare.arrays import Array


class Record:
    """A field is a number, a tuple of numbers or another record.

    A record that grid kernels read names the one `number` type that all of its fields are stored as.
    """

    dtype: ClassVar[np.dtype[Any]]
    _number: ClassVar[type | None]

    def __init_subclass__(cls, number: type | None = None) -> None:
        def stored(kind: Any) -> Any:
            if parts := get_args(kind):
                return np.dtype((stored(parts[0]), len(parts)))
            return kind.dtype if issubclass(kind, Record) else number or kind

        cls._number = number
        fields = [(name, stored(kind)) for name, kind in get_annotations(cls).items()]
        cls.dtype = np.dtype((np.record, np.dtype(fields, align=True)))

    @classmethod
    def zeros(cls, count: int) -> Array:
        return np.zeros(count, cls.dtype)

    @classmethod
    def of(cls, **fields: Any) -> Array:
        """A table of one record. Every field must be given."""
        return np.array([tuple(fields[name] for name in cls.dtype.names or ())], cls.dtype)

    @classmethod
    def offsets(cls) -> Any:
        """Where each field starts, and the `size` of the whole, counted in numbers."""
        starts = {name: field[1] for name, field in (cls.dtype.fields or {}).items()} | {"size": cls.dtype.itemsize}
        places = namedtuple(f"{cls.__name__}Offsets", starts)  # type: ignore[misc]
        return places(*(start // np.dtype(cls._number).itemsize for start in starts.values()))


def flat(table: Array, number: type = np.float32) -> Array:
    """The numbers of a table of records, end to end."""
    return table.view(number)
