import json
import subprocess
import sys
import time

import pytest

# In a process of its own, since logging is global and pytest has handlers there too.
SCRIPT = """
import logging, sys, warnings
from pathlib import Path
from draino_py.cli.logs import configure_logging

configure_logging(sys.argv[1] == "debug")
log = logging.getLogger("draino_py.example")
log.debug("detail")
log.info("Cordoned %s", "a\\n\\x1b[2J", extra={"node": "n1", "path": Path("/p"), "level": "mine"})
warnings.warn("old")
logging.getLogger("kopf.objects").error("from kopf")
for name in ("kopf", "aiohttp.access", "asyncio"):
    logging.getLogger(name).info("chatter")
logging.getLogger("asyncio").warning("from asyncio")
try:
    raise ValueError("bad\\x1b")
except ValueError:
    log.critical("failed", exc_info=True)
"""


def log_lines(mode):
    done = subprocess.run([sys.executable, "-c", SCRIPT, mode], capture_output=True, text=True, check=True)
    assert done.stdout == ""
    return done.stderr.splitlines()


def test_logs_are_one_json_object_a_line():
    cordon, warning, library, failure = map(json.loads, log_lines("json"))
    now = pytest.approx(time.time(), abs=120)
    assert cordon == {"level": "info", "ts": now, "msg": "Cordoned a\n\x1b[2J", "node": "n1", "path": "/p"}
    assert (warning["level"], library["msg"], failure["level"]) == ("warn", "from asyncio", "error")
    assert "UserWarning: old" in warning["msg"]
    assert "ValueError: bad" in failure["exception"]


def test_debug_logs_are_readable_and_escaped():
    text = "\n".join(log_lines("debug"))
    for expected in ("DEBUG detail", r"Cordoned a\n\x1b[2J  node=n1", "from kopf", r"ValueError: bad\x1b"):
        assert expected in text
    assert "chatter" not in text
