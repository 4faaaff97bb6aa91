"""vLLM. It claims most of a card at its start, so its load shows only in its own cache."""

import re
from typing import Any

from langgraph_context.errors import ContextError
from langgraph_context.gpu.pressure import Room
from langgraph_context.gpu.servers.connection import Refusal
from langgraph_context.gpu.servers.server import Facts, Server, positive

# Older releases call it gpu_cache_usage_perc. Either is a fraction, despite the name.
_USAGE = re.compile(r"^vllm:(?:kv|gpu)_cache_usage_perc(?:\{.*\})? +([\d.eE+-]+)", re.MULTILINE)
_CONFIG = re.compile(r"^vllm:cache_config_info\{(.*)\}", re.MULTILINE)
# Where the size of the cache is not stated, guess high: vLLM queues what it cannot hold.
_UNSTATED_WINDOWS = 64


class Vllm(Server):
    kind = "vllm"

    def answers(self) -> bool:
        return any("max_model_len" in model for model in self._models().values())

    def read(self) -> Facts:
        models = self._models()
        model = models.get(self._model) or next(iter(models.values()), {})
        if not model.get("max_model_len"):  # A LoRA adapter has its parent's.
            model = models.get(model.get("parent", ""), {})
        if not (window := positive(model.get("max_model_len"))):
            raise ContextError("/v1/models gives no max_model_len")
        return Facts(
            window=window, geometry=self._geometry_in(model.get("root")), cache=self._cache(window)
        )

    def count(self, request: dict[str, Any]) -> int | None:
        return positive((self._connection.post("/tokenize", request) or {}).get("count"))

    def _models(self) -> dict[str, dict[str, Any]]:
        listed = (self._connection.get("/v1/models") or {}).get("data") or ()
        return {model.get("id", ""): model for model in listed if isinstance(model, dict)}

    def _cache(self, window: int) -> Room | None:
        try:
            metrics = self._connection.text("/metrics") or ""
        except Refusal:  # Gateways often keep this route to themselves.
            return None
        if not (shares := [float(share) for share in _USAGE.findall(metrics)]):
            return None
        # Each engine has a cache of its own, and a request goes to one of the less busy.
        used = min(1.0, max(0.0, sum(shares) / len(shares)))
        labels = dict(re.findall(r'(\w+)="(\d+)"', "".join(_CONFIG.findall(metrics))))
        capacity = int(labels.get("num_gpu_blocks", 0)) * int(labels.get("block_size", 0))
        total = capacity * len(shares) or _UNSTATED_WINDOWS * window
        return Room(name="vLLM's KV cache", total=total, available=round(total * (1 - used)))
