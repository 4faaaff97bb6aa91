"""Writes an exported session to a file."""

import gzip
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from langgraph_context.errors import StorageError


def write_file(path: str | os.PathLike[str], document: Mapping[str, Any]) -> None:
    """Write a document, gzipped if the name ends so. The path holds all of it, or is unchanged."""
    target = Path(path).expanduser().resolve()
    # A lone surrogate becomes the escape that JSON has for it.
    data = f"{json.dumps(document, ensure_ascii=False, indent=2)}\n".encode(
        errors="backslashreplace"
    )
    try:
        if target.exists() and not target.is_file():
            raise OSError(0, "it is not a regular file")
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".export-") as folder:
            draft = Path(folder) / "session"
            with draft.open("wb") as file:
                file.write(gzip.compress(data) if target.suffix == ".gz" else data)
                file.flush()
                os.fsync(file.fileno())
            draft.chmod(0o600)
            draft.replace(target)
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror}. Give a file in a folder that has room."
        ) from error
