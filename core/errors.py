"""Every error and warning that the library raises on purpose."""


class WhytreeError(ValueError):
    """A fault in what the caller sent, as opposed to a bug.

    `code` is stable and meant for programs. `feature` names the column or field, if there is one.
    """

    def __init__(self, message: str, code: str = "invalid", feature: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.feature = feature


class DataError(WhytreeError):
    """A table or a row that cannot be used as it is."""


class ParameterError(WhytreeError):
    """A parameter that is unknown, out of range or at odds with another."""


class PolicyError(WhytreeError):
    """A policy that is incomplete or does not fit its model."""


class ModelFileError(WhytreeError):
    """A stored model that is damaged, or written by a newer release."""


class WhytreeWarning(UserWarning):
    """An answer that deserves a second look."""


class FallbackWarning(WhytreeWarning):
    """Some rows held a value that the tree has no branch for, or an implausible one."""


class TieWarning(WhytreeWarning):
    """Some rows ended where two classes are equally likely."""


def invalid_parameter(message: str, name: str | None = None) -> ParameterError:
    return ParameterError(message, "invalid_parameter", name)


def not_exportable(message: str) -> ParameterError:
    return ParameterError(message, "not_exportable", "format")
