"""A script that installs one conda-forge package: download.py SPEC FOLDER CACHE.

Progress bars go to standard error, and the reason for a failure to standard output.
"""

import asyncio
import os
import signal
import sys
from pathlib import Path

import rattler


async def install(spec: str, folder: Path, cache: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=cache / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, folder, cache_dir=cache / "packages", show_progress=True)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    status = 0
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
    except Exception as error:
        print(error, flush=True)
        status = 1
    os._exit(status)  # rattler's native threads must not run on into the interpreter's shutdown
