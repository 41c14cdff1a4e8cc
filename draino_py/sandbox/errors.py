"""The one error that the sandbox's commands show as a plain line."""


class SandboxError(Exception):
    """The sandbox cannot do what was asked; the message says why."""
