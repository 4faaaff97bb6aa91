"""Finds a model's geometry in its files."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from langgraph_context.errors import InputError
from langgraph_context.gpu.geometry import Geometry, from_gguf_metadata, from_hugging_face_config
from langgraph_context.gpu.gguf import read_metadata
from langgraph_context.textfiles import read_records, user_path

_SHARD = re.compile(r"(?P<model>.*)-\d{5}-of-(?P<count>(?!0{5})\d{5})\.gguf")
_LARGEST_CONFIG = 16 * 2**20


def read_geometry(source: str | Path) -> Geometry:
    """Read a GGUF file, a `config.json`, its folder, or a model in the Hugging Face cache."""
    path = user_path(source)
    try:
        if not path.exists():
            path = _cached_config(str(source))
        if path.is_dir():
            path = path / "config.json"
        if path.suffix.lower() == ".json":
            describe = partial(from_hugging_face_config, _config(path))
            weights = _size_of_weights(path.parent)
        else:
            shards = _shards(path)
            describe = partial(from_gguf_metadata, read_metadata(shards[0]))
            weights = sum(shard.stat().st_size for shard in shards)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(
            f"{source} cannot be read as a model ({error}). Give a GGUF file, a config.json, "
            "its folder, or the name of a Hugging Face model that has been downloaded."
        ) from None
    try:
        return describe(weights)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def is_at_hand(source: str) -> bool:
    """Return whether it is a file or a downloaded model. `mistralai/` names a provider too."""
    try:
        return user_path(source).exists() or _cached_config(source).exists()
    except (OSError, ValueError):
        return False


def _cached_config(repository: str) -> Path:
    from huggingface_hub import try_to_load_from_cache

    is_name = re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", repository)
    cached = try_to_load_from_cache(repository, "config.json") if is_name else None
    if not isinstance(cached, str):
        raise FileNotFoundError("there is no such file")
    return Path(cached)


def _config(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _LARGEST_CONFIG:
        raise ValueError("it is too large for a config.json")
    match [record.value for record in read_records(path)]:
        case [dict() as config]:
            return config
    raise ValueError("it is not one JSON object")


def _shards(path: Path) -> list[Path]:
    """Return all the files of a model that may be split. Only the first one describes it."""
    if not (named := _SHARD.fullmatch(path.name)):
        return [path]
    shards = [
        path.with_name(f"{named['model']}-{number:05}-of-{named['count']}.gguf")
        for number in range(1, int(named["count"]) + 1)
    ]
    if missing := next((shard for shard in shards if not shard.exists()), None):
        raise InputError(f"{missing} is missing. Download all the parts of the model.")
    return shards


def _size_of_weights(folder: Path) -> int:
    # A folder may hold the same weights in several formats.
    for pattern in ("model*.safetensors", "*.safetensors", "pytorch_model*.bin"):
        if size := sum(file.stat().st_size for file in folder.glob(pattern)):
            return size
    return 0
