"""The check that every setting of the simulator passes."""

from dare.errors import DareError


def require_within(low: float, high: float, **settings: float) -> None:
    for name, value in settings.items():
        if not low <= value <= high:
            raise DareError(f"{name} must be from {low:g} to {high:g}, not {value}.")
