import pytest

from langgraph_context import ContextManager
from tests.support.embedders import WordEmbeddings


@pytest.fixture
def ctx(database_url):
    with ContextManager(
        window=1000,
        database=database_url,
        summarizer="extractive",
        embeddings=WordEmbeddings(),
        background=False,
    ) as manager:
        yield manager
