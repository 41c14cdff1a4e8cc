"""Connects, runs one command, and turns any failure into one line."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from importlib import import_module

from draino_py.cli.flags import Parsed
from draino_py.cli.plugin.output import Output
from draino_py.cli.plugin.session import Failure, Session
from draino_py.cluster.client.api import Api
from draino_py.cluster.client.credentials import load_credentials
from draino_py.cluster.client.errors import ApiError, CredentialsError, Forbidden, Unavailable, Untrusted
from draino_py.core.errors import Refused
from draino_py.core.text import plain

# Each command is a function in the module of its name, apart from these. Only the one that runs is imported.
MODULES = {"resume": "pause", "release": "hold"}


def run(name: str, parsed: Parsed) -> int:
    try:
        return asyncio.run(_run(name, parsed)) or 0
    except (Failure, Refused, CredentialsError) as error:
        print(f"error: {plain(str(error))}", file=sys.stderr)
        return 1


async def _run(name: str, parsed: Parsed) -> int | None:
    values, module = parsed.values, import_module(f"draino_py.cli.plugin.{MODULES.get(name, name)}")
    command: Callable[[Session], Awaitable[int | None]] = getattr(module, name)
    credentials = load_credentials(values["kubeconfig"], values.get("master"), values["context"])
    async with Api(credentials) as api:
        try:
            return await command(Session(api, parsed, Output(as_json=values["output"] == "json")))
        except Untrusted as error:
            raise Failure(f"cannot log in to {credentials.server}: {error}; check your credentials") from None
        except Unavailable as error:
            raise Failure(
                f"cannot reach {credentials.server}: {error}; check --context and your network"
            ) from None
        except Forbidden as error:
            raise Failure(f"{error}; ask for that permission, or use another --context") from None
        except ApiError as error:
            raise Failure(str(error)) from None
