"""Reads the header of a GGUF file, and none of its tensors.

The `gguf` package would spend seconds on the vocabulary, which is skipped here.
"""

import os
import struct
from pathlib import Path
from typing import Any, BinaryIO

from langgraph_context.errors import InputError
from langgraph_context.gpu.geometry import MOST_LAYERS

_STRING, _ARRAY = 8, 9
_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
# Far above any real header, so that a damaged length cannot have gigabytes read.
_MOST_KEYS = 2**14
_MOST_TENSORS = 2**18
_MOST_ITEMS = 2**22
_LONGEST_STRING = 2**26


def read_metadata(path: Path) -> dict[str, Any]:
    """Return the header's keys and values, apart from the tokenizer's and other long lists."""
    with path.open("rb") as file:
        reader = _Reader(file, path.stat().st_size)
        is_gguf = file.read(4) == b"GGUF"
        if not is_gguf and path.suffix.lower() != ".gguf":
            raise InputError(f"{path} is not a GGUF file. Give one, or the model's config.json.")
        try:
            if not is_gguf or reader.scalar("I") not in (2, 3):
                raise ValueError("it does not open as version 2 or 3 does")
            tensors, metadata = reader.length(_MOST_TENSORS), {}
            for _ in range(reader.length(_MOST_KEYS)):
                key, kind = reader.string(), reader.scalar("I")
                value = reader.value(kind)
                if value is not None and not key.startswith("tokenizer."):
                    metadata[key] = value
            # The file's size is taken for that of the weights, so a partial one would mislead.
            last_offset = max((reader.tensor_offset() for _ in range(tensors)), default=0)
            if file.tell() + last_offset > reader.size:
                raise ValueError("it ends before its last tensor")
        except (ValueError, struct.error) as error:
            raise InputError(
                f"{path} is not a whole GGUF file ({error}). Download the model again."
            ) from None
    return metadata


class _Reader:
    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self.size = size

    def scalar(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self._file.read(struct.calcsize(f"<{code}")))[0]

    def string(self) -> str:
        return self._file.read(self.length(_LONGEST_STRING)).decode(errors="replace")

    def value(self, kind: int) -> Any:
        """Read a value, or pass over a list that is longer than one item for each layer."""
        if kind != _ARRAY:
            return self._item(kind)
        item, count = self.scalar("I"), self.length(_MOST_ITEMS)
        if count <= MOST_LAYERS:
            return [self._item(item) for _ in range(count)]
        if item == _STRING:
            for _ in range(count):
                self._file.seek(self.length(_LONGEST_STRING), os.SEEK_CUR)
        else:
            self._file.seek(count * struct.calcsize(f"<{_code_of(item)}"), os.SEEK_CUR)
        return None

    def tensor_offset(self) -> int:
        """Pass over a tensor's name, shape and type, and return where its data starts."""
        self.string()
        self._file.seek(8 * self.scalar("I") + 4, os.SEEK_CUR)
        return int(self.scalar("Q"))

    def length(self, most: int) -> int:
        length: int = self.scalar("Q")
        if length > min(most, self.size):
            raise ValueError(f"it states a length of {length:,}")
        return length

    def _item(self, kind: int) -> Any:
        return self.string() if kind == _STRING else self.scalar(_code_of(kind))


def _code_of(kind: int) -> str:
    if kind not in _SCALARS:
        raise ValueError(f"it has a value of type {kind} where none can be")
    return _SCALARS[kind]
