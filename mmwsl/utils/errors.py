"""The exception for invalid user input."""


class InputError(ValueError):
    """Invalid input that the user can correct.

    The message states the cause, so commands print it without a traceback.
    """
