"""What the page is told when a piece of work fails. The rest of the console carries on."""

import logging

from dare.errors import DareError

_logged: set[str] = set()


def reason_for(error: Exception) -> str:
    """An unexpected error is logged with its traceback, once for each kind: a moving probe may meet it often."""
    if isinstance(error, DareError):
        return str(error)
    kind = type(error).__name__
    if kind not in _logged:
        _logged.add(kind)
        logging.getLogger(__name__).error("The console met an error, and carries on.", exc_info=error)
    return f"{kind}: {error}"
