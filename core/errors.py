from math import inf


class InputError(Exception):
    """The user's input cannot be used. The message names the cause, and needs no traceback."""


class ClusterError(Exception):
    """Slurm, Ray or another service failed. The results of finished work are kept."""


class UpdateError(Exception):
    """A weight update missed its target year or damaged the model. The message says how."""


def require_positive(settings: object, *may_be_zero: str) -> None:
    """Raise `ValueError` unless every numeric field of a dataclass is positive and finite."""
    for name, value in vars(settings).items():
        if type(value) in (int, float) and not (
            0 < value < inf or (name in may_be_zero and value == 0)
        ):
            raise ValueError(f"{name} must be positive, not {value}")


def first_line(error: BaseException) -> str:
    """The first non-blank line of an exception's message, to quote in another error."""
    return next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)
