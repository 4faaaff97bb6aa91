"""The one reader of users' JSON and JSON Lines files, however they were saved."""

import codecs
import gzip
import json
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NoReturn

from langgraph_context.errors import InputError

#: The most that a file may hold, after gunzip.
MAX_BYTES = 512 * 2**20
MAX_NESTING = 100

_CHUNK = 2**20
# What may stand between values: blank space, comment lines, and the fence of a pasted block.
_SPACE = re.compile(r"(?:[\s\ufeff\x1a]++|(?://|#|```).*+)*+")
_PUNCTUATION = re.compile(r"\s*[,:]?\s*")
# People paste text with raw tabs into strings, and nothing is ambiguous about it.
_DECODER = json.JSONDecoder(strict=False)
_NEWLINE = re.compile(r"\r\n?")
# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OTHER_FORMATS = {b"PK\x03\x04": "zip", b"\xfd7zXZ": "xz", b"BZh": "bzip2", b"\x28\xb5/": "zstd"}


@dataclass(frozen=True, slots=True)
class Record:
    """A JSON value, and where it starts in its file."""

    value: Any
    source: str
    line: int
    #: The whole file, and the value's offset in it.
    text: str = field(default="", repr=False, compare=False)
    offset: int = field(default=0, repr=False, compare=False)

    def error(self, cause: str, *, at: Sequence[str | int] = ()) -> InputError:
        """Make the error for a record that cannot be used, or for the part that `at` leads to."""
        position = self.offset
        for key in at if self.text else ():
            position = _member(self.text, position, key)
        line = self.line + self.text.count("\n", self.offset, position)
        return InputError(f"{self.source}, line {line}: {cause}")


def read_records(path: str | Path, *, max_bytes: int = MAX_BYTES) -> Iterator[Record]:
    """Yield the values in a file: each line of JSON Lines, each item of an array, or one object.

    `-` is standard input. Anything unreadable raises an `InputError` with its line and cause.
    """
    source = "standard input" if path == "-" else str(path)
    text = read_text(path, max_bytes=max_bytes)
    if _SPACE.fullmatch(text):
        raise InputError(f"{source} is empty. Check that whatever wrote it succeeded.")
    return _Parser(text, source).records()


def read_text(path: str | Path, *, max_bytes: int = MAX_BYTES) -> str:
    """Read UTF-8, UTF-16 or UTF-32 text, gzipped or not, with its line ends made `\\n`."""
    try:
        if path == "-":
            content = _content(sys.stdin.buffer, max_bytes)
        else:
            with user_path(path).open("rb") as file:
                content = _content(file, max_bytes)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy it again.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if len(content) > max_bytes:
        raise InputError(
            f"{path} holds more than {max_bytes / 2**20:g} MB, the limit. Split it into parts."
        )
    for magic, name in _OTHER_FORMATS.items():
        if content.startswith(magic):
            raise InputError(f"{path} is a {name} archive. Unpack it, or use gzip.")
    return _NEWLINE.sub("\n", _decoded(content, path))


def user_path(path: str | os.PathLike[str]) -> Path:
    """Expand `~`. `Path.expanduser` would raise for a name such as `~backup.json`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _content(file: Any, max_bytes: int) -> bytearray:
    stream: IO[bytes] | gzip.GzipFile = file
    if file.peek(2)[:2] == b"\x1f\x8b":
        stream = gzip.GzipFile(fileobj=file)
    content = bytearray()
    while len(content) <= max_bytes and (chunk := stream.read(_CHUNK)):
        content += chunk
    return content


def _decoded(content: bytearray, path: str | Path) -> str:
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), None)
    encoding = encoding or json.detect_encoding(bytes(content[:4]))
    try:
        return content.decode(encoding, "surrogatepass")
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"{path}, line {line}: this is not {encoding.upper().removesuffix('-SIG')} text. "
            "Save the file as UTF-8."
        ) from None


class _Parser:
    """Walks the top level by hand, so that every record knows its line."""

    def __init__(self, text: str, source: str) -> None:
        self._text = text
        self._source = source
        self._position = 0
        self._line = 1

    def records(self) -> Iterator[Record]:
        if self._next() == "[":
            start = self._position, self._line
            items = list(self._items())
            if not self._next():
                yield from items
                return
            # More follows, so this is JSON Lines whose values are arrays.
            self._position, self._line = start
        while self._next():
            yield self._record()
            if self._next() == ",":
                self._move(self._position + 1)

    def _items(self) -> Iterator[Record]:
        self._move(self._position + 1)
        while self._next() != "]":
            if not self._next():
                self._fail("the file ends inside its array. It may have been cut short.")
            yield self._record()
            if self._next() == ",":
                self._move(self._position + 1)
            elif self._next() not in ("]", ""):
                self._fail("not valid JSON: expecting ',' or ']' between the array's items.")
        self._move(self._position + 1)

    def _record(self) -> Record:
        too_deep = f"values nest more than {MAX_NESTING} deep, the limit. Flatten them."
        try:
            value, end = _DECODER.raw_decode(self._text, self._position)
        except json.JSONDecodeError as error:
            self._fail(self._explain(error))
        except RecursionError:
            self._fail(too_deep)
        except ValueError:
            self._fail("a number has too many digits. Write it as a string.")
        if _nests_too_deep(value):
            self._fail(too_deep)
        record = Record(value, self._source, self._line, self._text, self._position)
        self._move(end)
        return record

    def _explain(self, error: json.JSONDecodeError) -> str:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        cause = cause[0].lower() + cause[1:]
        if error.lineno == self._line:
            return f"not valid JSON: {cause} at column {error.colno}."
        return (
            f"the value that starts here is not valid JSON: {cause} "
            f"at line {error.lineno}, column {error.colno}."
        )

    def _next(self) -> str:
        """Skip blank space, and return the character after it."""
        space = _SPACE.match(self._text, self._position)
        self._move(space.end() if space else self._position)
        return self._text[self._position : self._position + 1]

    def _move(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _fail(self, cause: str) -> NoReturn:
        raise Record(None, self._source, self._line).error(cause) from None


def _member(text: str, start: int, key: str | int) -> int:
    """Return where a member of the valid array or object at `start` begins."""

    def following(position: int) -> int:
        gap = _PUNCTUATION.match(text, position)
        return gap.end() if gap else position

    found, position, index = start, following(start + 1), 0
    while text[position] not in "]}":
        name = index
        if text[start] == "{":
            name, end = _DECODER.raw_decode(text, position)
            position = following(end)
        # Of a repeated key, the last one counts.
        found = position if name == key else found
        position, index = following(_DECODER.raw_decode(text, position)[1]), index + 1
    return found


def _nests_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [
            x for item in containers for x in (item.values() if isinstance(item, dict) else item)
        ]
    return True
