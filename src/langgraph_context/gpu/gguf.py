"""Reads the header of a GGUF file, and none of its tensors.

The `gguf` package would bring NumPy in and spend seconds on the vocabulary, which is skipped here.
"""

import os
import struct
from pathlib import Path
from typing import Any, BinaryIO

from langgraph_context.errors import InputError

_STRING, _ARRAY = 8, 9
_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))


def read_metadata(path: Path) -> dict[str, Any]:
    """Return the header's keys and values, apart from the tokenizer's."""
    with path.open("rb") as file:
        reader = _Reader(file, path.stat().st_size)
        try:
            if file.read(4) != b"GGUF" or reader.scalar("I") not in (2, 3):
                raise ValueError("it does not open as version 2 or 3 does")
            _tensors, count = reader.scalar("Q"), reader.scalar("Q")
            metadata = {}
            for _ in range(count):
                key, kind = reader.string(), reader.scalar("I")
                if key.startswith("tokenizer."):
                    reader.skip(kind)
                else:
                    metadata[key] = reader.value(kind)
        except (ValueError, KeyError, RecursionError, struct.error) as error:
            raise InputError(
                f"{path} is not a whole GGUF file ({error}). Download the model again."
            ) from None
    return metadata


class _Reader:
    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self._size = size

    def scalar(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self._file.read(struct.calcsize(f"<{code}")))[0]

    def string(self) -> str:
        return self._file.read(self._length()).decode(errors="replace")

    def value(self, kind: int) -> Any:
        if kind == _STRING:
            return self.string()
        if kind == _ARRAY:
            item = self.scalar("I")
            return [self.value(item) for _ in range(self._length())]
        return self.scalar(_SCALARS[kind])

    def skip(self, kind: int) -> None:
        item, count = (self.scalar("I"), self._length()) if kind == _ARRAY else (kind, 1)
        if item == _STRING:
            for _ in range(count):
                self._file.seek(self._length(), os.SEEK_CUR)
        else:
            self._file.seek(count * struct.calcsize(f"<{_SCALARS[item]}"), os.SEEK_CUR)

    def _length(self) -> int:
        length: int = self.scalar("Q")
        if length > self._size:
            raise ValueError("a value is longer than the file")
        return length
