"""Finds PostgreSQL's programs, with pgvector, for the embedded server."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from langgraph_context.errors import StorageError
from langgraph_context.postgres.conda import install_packages, is_root

_DEFAULT_MAJOR = 18
_OLDEST_MAJOR = 14
_OLDEST_PGVECTOR = (0, 7)  # the first with halfvec

_USUAL_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql@*/bin",
    "usr/local/opt/postgresql@*/bin",
)


def find_binaries(major: int | None = None) -> Path:
    """Return the folder of `postgres` and `initdb`: an installed one, else conda-forge's."""
    for folder in _installed():
        found = _usable_major(folder)
        if found is not None and major in (None, found):
            return folder
    pgvector = "pgvector >={}.{}".format(*_OLDEST_PGVECTOR)
    try:
        return install_packages(f"postgresql {major or _DEFAULT_MAJOR}.*", pgvector) / "bin"
    except StorageError as error:
        raise StorageError(
            f"{error}\nThe embedded server needs PostgreSQL {major or f'{_OLDEST_MAJOR} or later'} "
            f"with {pgvector} on PATH. A postgresql:// URL needs neither."
        ) from None


def open_to_all(folder: Path) -> bool:
    """Say whether any user may walk down to this folder."""
    folder = folder.resolve()
    return all(step.stat().st_mode & 0o001 for step in (folder, *folder.parents))


def _installed() -> Iterator[Path]:
    if on_path := shutil.which("postgres"):
        yield Path(on_path).resolve().parent
    for pattern in _USUAL_PLACES:
        yield from sorted(Path(os.sep).glob(pattern), reverse=True)


def _usable_major(folder: Path) -> int | None:
    if not (folder / "initdb").exists() or (is_root() and not open_to_all(folder)):
        return None
    try:
        report = subprocess.check_output([folder / "pg_config", "--version", "--sharedir"])
        version, shared = report.decode().splitlines()
        control = (Path(shared) / "extension" / "vector.control").read_text()
    except (OSError, subprocess.CalledProcessError):
        return None
    major = re.search(r"\d+", version)
    pgvector = re.search(r"default_version = '(\d+)\.(\d+)", control)
    if major is None or pgvector is None or tuple(map(int, pgvector.groups())) < _OLDEST_PGVECTOR:
        return None
    return int(major[0]) if int(major[0]) >= _OLDEST_MAJOR else None
