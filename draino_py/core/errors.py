"""The one error that parsers raise."""


class UsageError(ValueError):
    """Bad input from a person. The message is one line: the cause, then a right form."""


class Refused(Exception):
    """A command cannot do what was asked. The message is one line: the cause and the fix."""
