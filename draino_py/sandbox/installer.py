"""Installs one conda-forge package: `python -m draino_py.sandbox.installer SPEC PREFIX`.

This is a process of its own because py-rattler's threads cannot be stopped, and can crash an interpreter
that is shutting down. On failure, the reason is on standard output.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

FAILED = 1
NO_SUCH_BUILD = 3


async def _install(spec: str, prefix: Path) -> int:
    try:
        from rattler import Gateway, VirtualPackage, exceptions, install, solve
    except ImportError:
        print("the sandbox needs its extra: pip install 'draino-py[sandbox]'")
        return FAILED

    downloads = prefix.parent / "downloads"
    try:
        records = await solve(
            ["conda-forge"],
            [spec],
            gateway=Gateway(cache_dir=downloads / "index"),
            virtual_packages=VirtualPackage.detect(),
        )
        print(f"Fetching {spec} from conda-forge into {prefix.parent}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        await install(records, prefix, cache_dir=downloads / "packages", show_progress=True)
    except exceptions.SolverError:
        return NO_SUCH_BUILD
    except Exception as error:  # rattler's errors share no base class
        print(error)
        return FAILED
    return 0


if __name__ == "__main__":
    status = asyncio.run(_install(sys.argv[1], Path(sys.argv[2])))
    sys.stdout.flush()
    os._exit(status)  # Skips the shutdown.
