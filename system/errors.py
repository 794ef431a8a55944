"""The errors that Eigenwatch shows to people as one line."""

ERROR_PREFIX = "eigenwatch: "


class EigenwatchError(Exception):
    """A failure whose message names its cause."""

    exit_code = 1


class InputError(EigenwatchError, ValueError):
    """The user's options or data cannot be used."""

    exit_code = 2
