"""Ollama, which cuts a prompt that is too long and reports success."""

import re
from typing import Any

from langgraph_context.errors import ContextError, InputError
from langgraph_context.gpu.geometry import Geometry, from_gguf_metadata
from langgraph_context.gpu.servers.server import Facts, Loaded, Server, positive
from langgraph_context.gpu.sizing import tightest

#: The least that Ollama gives a request that asks for no window.
SMALLEST_DEFAULT = 4096


class Ollama(Server):
    kind = "ollama"
    can_count = False
    #: The `num_ctx` in the model's Modelfile, and the most that it was trained for.
    declared_window: int | None = None
    trained_window: int | None = None
    _geometry: Geometry | None = None
    _is_described = False

    def answers(self) -> bool:
        return "models" in (self._connection.get("/api/ps") or {})

    def read(self) -> Facts:
        if not self._is_described:
            self._describe()
        others = self._loaded()
        loaded = others.pop(_with_tag(self._model), None)
        window = (loaded and loaded.window) or self.declared_window
        return Facts(
            window=window and tightest(window, self.trained_window),
            geometry=self._geometry,
            loaded=loaded,
            others=tuple(others.values()),
        )

    def load(self) -> int | None:
        """Load the model as a request with no `num_ctx` would, and return the window it gets."""
        request = {"model": self._model, "stream": False}
        self._connection.post("/api/generate", request, self._settings.load_seconds)
        loaded = self._loaded().get(_with_tag(self._model))
        return loaded.window if loaded else None

    def _describe(self) -> None:
        shown = self._connection.post("/api/show", {"model": self._model})
        if shown is None:
            if _with_tag(self._model) in self._loaded():  # A proxy may pass only some routes.
                return
            raise ContextError(f"it has no model {self._model!r}: pull it, or check the name")
        info = shown.get("model_info") or {}
        # Arrays come only in the verbose answer, along with megabytes of vocabulary.
        if any(".attention." in key and value in (None, []) for key, value in info.items()):
            request = {"model": self._model, "verbose": True}
            verbose = self._connection.post("/api/show", request, self._settings.load_seconds)
            info = (verbose or shown)["model_info"]
        declared = re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE)
        self.declared_window = positive(int(declared[1])) if declared else None
        self.trained_window = positive(
            info.get(f"{info.get('general.architecture')}.context_length")
        )
        weights = positive(self._listed("/api/tags").get(_with_tag(self._model), {}).get("size"))
        try:
            self._geometry = from_gguf_metadata(info, weights or 0)
        except InputError:
            self._geometry = None
        self._is_described = True

    def _loaded(self) -> dict[str, Loaded]:
        return {
            name: Loaded(
                window=positive(entry.get("context_length")),
                size=positive(entry.get("size")) or 0,
                size_on_gpu=positive(entry.get("size_vram")) or 0,
            )
            for name, entry in self._listed("/api/ps").items()
        }

    def _listed(self, path: str) -> dict[str, dict[str, Any]]:
        entries = (self._connection.get(path) or {}).get("models") or ()
        return {_with_tag(entry.get("name") or entry.get("model", "")): entry for entry in entries}


def _with_tag(name: str) -> str:
    name = name.lower().removeprefix("registry.ollama.ai/").removeprefix("library/")
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"
