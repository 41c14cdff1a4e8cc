"""Log lines on standard error: JSON as draino wrote it, or readable lines for debugging."""

import json
import logging
from datetime import UTC, datetime

from draino_py.core.text import plain

_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_LEVELS = ((logging.ERROR, "error"), (logging.WARNING, "warn"), (logging.INFO, "info"))
# At lower levels these are noisy, and may show request headers.
_LIBRARIES = ("kopf", "aiohttp", "asyncio", "kubernetes", "urllib3")


def configure_logging(debug: bool) -> None:
    handler = logging.StreamHandler()
    # Kopf warns of this at every start, though the operator handles the signals itself.
    handler.addFilter(lambda record: not str(record.msg).startswith("OS signals are ignored"))
    handler.setFormatter(_Readable() if debug else _Json())
    logging.basicConfig(level=logging.DEBUG if debug else logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _LIBRARIES:
        logging.getLogger(name).setLevel(logging.WARNING)
    if not debug:  # The operator reports a broken watch itself, once and in its own words.
        logging.getLogger("kopf").setLevel(logging.CRITICAL + 1)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {"level": _level(record), "ts": record.created, "msg": record.getMessage()}
        line |= {key: value for key, value in _fields(record).items() if key not in line}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class _Readable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(f"  {key}={_readable(value)}" for key, value in _fields(record).items())
        lines = [f"{_time(record)} {_level(record).upper():5} {record.getMessage()}{fields}"]
        if record.exc_info:
            lines += [f"    {line}" for line in self.formatException(record.exc_info).split("\n")]
        return "\n".join(map(plain, lines))


def _time(record: logging.LogRecord) -> str:
    return (
        datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    )


def _readable(value: object) -> object:
    return " ".join(map(str, value)) if isinstance(value, list | tuple) else value


def _level(record: logging.LogRecord) -> str:
    return next((name for least, name in _LEVELS if record.levelno >= least), "debug")


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {key: value for key, value in vars(record).items() if key not in _STANDARD_ATTRIBUTES}
