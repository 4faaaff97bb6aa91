"""Finds a model's geometry in its files."""

import json
import re
from pathlib import Path

from langgraph_context.errors import InputError
from langgraph_context.gpu.geometry import Geometry, from_gguf_metadata, from_hugging_face_config
from langgraph_context.gpu.gguf import read_metadata

_SHARD = re.compile(r"-\d{5}(-of-\d{5}\.gguf)$")
_LARGEST_CONFIG = 16 * 2**20


def read_geometry(source: str | Path) -> Geometry:
    """Read a GGUF file, a `config.json`, its folder, or a model in the Hugging Face cache."""
    path = Path(source).expanduser()
    try:
        if not path.exists():
            path = _cached_config(str(source))
        if path.is_dir():
            path = path / "config.json"
        if path.suffix.lower() != ".json":
            return from_gguf_metadata(read_metadata(path), _size_of_shards(path))
        if path.stat().st_size > _LARGEST_CONFIG:
            raise ValueError("it is too large for a config.json")
        config = json.loads(path.read_bytes())
        return from_hugging_face_config(config, _size_of_weights(path.parent))
    except InputError:
        raise
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(
            f"{source} cannot be read as a model ({error}). Give a GGUF file, a config.json, "
            "its folder, or the name of a Hugging Face model that has been downloaded."
        ) from None


def is_at_hand(source: str) -> bool:
    """Return whether it is a file or a downloaded model. `mistralai/` names a provider too."""
    try:
        return Path(source).expanduser().exists() or _cached_config(source).exists()
    except (OSError, ValueError):
        return False


def _cached_config(repository: str) -> Path:
    from huggingface_hub import try_to_load_from_cache

    is_name = re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", repository)
    cached = try_to_load_from_cache(repository, "config.json") if is_name else None
    if not isinstance(cached, str):
        raise FileNotFoundError("there is no such file")
    return Path(cached)


def _size_of_shards(path: Path) -> int:
    whole = _SHARD.sub(r"\1", path.name)
    if whole == path.name:
        return path.stat().st_size
    shards = (file for file in path.parent.iterdir() if _SHARD.sub(r"\1", file.name) == whole)
    return sum(shard.stat().st_size for shard in shards)


def _size_of_weights(folder: Path) -> int:
    # A folder may hold the same weights in several formats.
    for pattern in ("model*.safetensors", "*.safetensors", "pytorch_model*.bin"):
        if size := sum(file.stat().st_size for file in folder.glob(pattern)):
            return size
    return 0
