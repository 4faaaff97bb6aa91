"""Embeddings from any provider that LiteLLM knows."""

from langchain_core.embeddings import Embeddings

from langgraph_context.models.clients import import_litellm

_TIMEOUT_SECONDS = 60


class HostedEmbeddings(Embeddings):
    """A model by its LiteLLM name. Keys and addresses come from the environment."""

    def __init__(self, model: str) -> None:
        self.model = model

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        answer = import_litellm().embedding(model=self.model, input=texts, timeout=_TIMEOUT_SECONDS)
        return [item["embedding"] for item in sorted(answer.data, key=lambda item: item["index"])]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]
