"""The one error that parsers raise."""


class UsageError(ValueError):
    """Bad input from a person. The message is one line: the cause, then a right form."""
