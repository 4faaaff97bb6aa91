"""Programs from conda-forge, installed once in a cache folder."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from langgraph_context.errors import StorageError
from langgraph_context.logs import Logger

log = Logger(__name__)

CACHE_VARIABLE = "LANGGRAPH_CONTEXT_CACHE"


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def cache_folder() -> Path:
    """Return where programs are kept. Root's are outside its home, as `nobody` has to run them."""
    import platformdirs

    if chosen := os.environ.get(CACHE_VARIABLE):
        return Path(chosen).expanduser().absolute()
    if is_root():
        return platformdirs.site_cache_path("langgraph-context")
    return platformdirs.user_cache_path("langgraph-context")


def install_packages(*specs: str) -> Path:
    """Return a prefix that holds these packages, with their programs in `bin`.

    They are downloaded at the first call only. Processes may race.
    """
    from filelock import FileLock

    name = re.split(r"[^\w.-]", specs[0])[0]
    cache = cache_folder()
    prefix = cache / f"{name}-{hashlib.sha256(repr(specs).encode()).hexdigest()[:8]}"
    finished = prefix / ".installed"
    if finished.exists():
        return prefix
    try:
        if not cache.exists():
            cache.mkdir(parents=True, exist_ok=True)
            cache.chmod(0o755)
        with FileLock(f"{prefix}.lock"):
            if not finished.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                _download(specs, prefix, cache / "downloads")
                finished.touch()
    except OSError as error:
        raise StorageError(
            f"Cannot install {name} in {cache}: {error.strerror}. "
            f"Set {CACHE_VARIABLE} to a folder that can be written."
        ) from error
    return prefix


def _download(specs: tuple[str, ...], prefix: Path, downloads: Path) -> None:
    log.warning("installing_from_conda_forge", packages=specs, folder=str(prefix))
    # In a process of its own, rattler's event loop, native threads and umask are not the host's.
    script = Path(__file__).with_name("conda_installer.py")
    command = [sys.executable, "-P", str(script), str(prefix), str(downloads), *specs]
    result = subprocess.run(command, capture_output=True, text=True, umask=0o022, check=False)
    if result.returncode:
        cause = result.stderr.strip()[-400:]
        raise StorageError(
            f"Cannot install {', '.join(specs)} from conda-forge: {cause}\n"
            "Check the network, or install the program yourself."
        )
