"""The `draino` program."""

import os
import sys

from draino_py.cli.draino_flags import parse_settings
from draino_py.cli.flags import InfoRequested
from draino_py.cli.logs import configure_logging
from draino_py.core.errors import UsageError


def main() -> None:
    try:
        settings = parse_settings(sys.argv[1:], os.environ)
    except InfoRequested as info:
        print(info)
        sys.exit(0)
    except UsageError as error:
        print(f"draino: {error}", file=sys.stderr)
        sys.exit(2)
    configure_logging(settings.debug)

    # Kopf and the client take a second to import, which help and usage errors need not wait for.
    from draino_py.operator.run import run

    sys.exit(run(settings))
