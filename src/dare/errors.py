"""The one error that users see."""


class DareError(ValueError):
    """Something a user can cause and can put right. The message gives the cause and the way out."""
