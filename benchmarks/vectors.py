"""Vector search among many tenants, beside `AsyncPostgresStore`: the true top 10, and its time."""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import numpy as np
from langchain_core.embeddings import Embeddings
from langgraph.store.base import PutOp
from langgraph.store.postgres import AsyncPostgresStore

from benchmarks import plots
from langgraph_context.memory.entry import MemoryEntry
from langgraph_context.memory.settings import MemorySettings
from langgraph_context.memory.tier import MemoryTier
from langgraph_context.postgres.connections import connect
from langgraph_context.postgres.database import Database

WIDTH = 384
TOP = 10
WANTED_RECALL = 0.99

#: How the peer may be set up. The first has no vector index, and the others share its HNSW.
PEER_SETUPS = {
    "no index": None,
    "HNSW, defaults": {},
    "HNSW, iterative, ef 100": {"hnsw.iterative_scan": "strict_order", "hnsw.ef_search": 100},
    "HNSW, iterative, ef 400": {"hnsw.iterative_scan": "strict_order", "hnsw.ef_search": 400},
    "HNSW, iterative, ef 1,000": {
        "hnsw.iterative_scan": "strict_order",
        "hnsw.ef_search": 1000,
        "hnsw.max_scan_tuples": 200_000,
        "hnsw.scan_mem_multiplier": 16,
    },
}

Search = Callable[[str, str], Awaitable[list[str]]]


class Corpus(Embeddings):
    """Made-up texts and their vectors, which cluster by topics that all tenants share."""

    def __init__(self, total: int, sizes: tuple[int, ...], questions: int) -> None:
        rng = np.random.default_rng(0)
        self.measured = {f"size-{size:06}": size for size in sizes}
        owners = [tenant for tenant, size in self.measured.items() for _ in range(size)]
        owners += [f"other-{number // 500:04}" for number in range(total - len(owners))]
        self.owners = rng.permutation(owners)
        count = total + questions
        topics = rng.integers(200, size=count)
        # Like sentence vectors, these vary along far fewer directions than they have.
        latent = rng.normal(size=(200, 48))[topics] + rng.normal(size=(count, 48))
        vectors = latent @ rng.normal(size=(48, WIDTH)) + 3 * rng.normal(size=(count, WIDTH))
        self.vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
        ranks = np.exp(rng.uniform(np.log(30), np.log(30_000), size=(count, 10))).astype(int)
        texts = [
            " ".join([f"topic{topic}", *(f"w{rank}" for rank in row), f"n{number}"])
            for number, (topic, row) in enumerate(zip(topics, ranks, strict=True))
        ]
        self.texts, self.questions = texts[:total], texts[total:]
        self._rows = {text: row for row, text in enumerate(texts)}

    def truth(self, tenant: str, question: str) -> set[str]:
        rows = np.flatnonzero(self.owners == tenant)
        similarities = (self.vectors @ self.vectors[self._rows[question]])[rows]
        return {self.texts[row] for row in rows[np.argsort(-similarities)[:TOP]]}

    def embed_query(self, text: str) -> list[float]:
        return self.vectors[self._rows.get(text, 0)].tolist()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]

    async def aembed_documents(self, texts: list[str]) -> list[list[float]]:
        # The default would cost the peer a hop to another thread.
        return self.embed_documents(texts)


def open_peer(url: str, corpus: Corpus):
    index = {"dims": WIDTH, "embed": corpus, "fields": ["text"]}
    return AsyncPostgresStore.from_conn_string(url, index=index)


async def fill(tier: MemoryTier, url: str, corpus: Corpus) -> None:
    """Give both the same rows in the same order, with the tenants mixed as they would arrive."""
    pairs = list(zip(corpus.owners.tolist(), corpus.texts, strict=True))
    async with open_peer(url, corpus) as peer:
        await peer.setup()
        await peer.conn.execute("DROP INDEX store_vectors_embedding_idx")
        for start in range(0, len(pairs), 2000):
            chunk = pairs[start : start + 2000]
            entries = [MemoryEntry(tenant_id=owner, content=text) for owner, text in chunk]
            await tier.memory.astore_many(entries)
            ordered = sorted(chunk, key=lambda pair: pair[0])
            await peer.abatch(PutOp((owner,), text, {"text": text}) for owner, text in ordered)
    tier.wait()
    with connect(url) as conn:
        conn.execute("VACUUM ANALYZE")


async def race(searches: dict[str, Search], corpus: Corpus, tenant: str) -> dict[str, dict]:
    """Ask each contestant each question in turn, after a few that warm the caches."""
    seconds = {name: [] for name in searches}
    found = dict.fromkeys(searches, 0)
    for question in corpus.questions[:3]:
        for search in searches.values():
            await search(tenant, question)
    truths = [corpus.truth(tenant, question) for question in corpus.questions]
    for question, truth in zip(corpus.questions, truths, strict=True):
        for name, search in searches.items():
            started = time.perf_counter()
            answer = await search(tenant, question)
            seconds[name].append(time.perf_counter() - started)
            found[name] += len(truth & set(answer))
    return {
        name: {
            "ms": 1000 * statistics.median(seconds[name]),
            "recall": found[name] / (TOP * len(corpus.questions)),
        }
        for name in searches
    }


async def compare(tier: MemoryTier, url: str, corpus: Corpus) -> list[dict]:
    def ours(mode: str) -> Search:
        async def search(tenant: str, question: str) -> list[str]:
            entries = await tier.memory.asearch(tenant, question, TOP, mode=mode)
            return [entry.content for entry in entries]

        return search

    rows = []
    for setup, options in PEER_SETUPS.items():
        if options is not None:
            with connect(url) as conn:
                conn.execute("SET maintenance_work_mem = '512MB'")
                conn.execute(
                    "CREATE INDEX IF NOT EXISTS store_vectors_embedding_idx "
                    "ON store_vectors USING hnsw (embedding vector_cosine_ops)"
                )
        async with open_peer(url, corpus) as peer:
            for name, value in (options or {}).items():
                await peer.conn.execute("SELECT set_config(%s, %s, false)", [name, str(value)])

            async def theirs(tenant: str, question: str, peer=peer) -> list[str]:
                return [i.key for i in await peer.asearch((tenant,), query=question, limit=TOP)]

            searches = {"ours": ours("vector"), "peer": theirs}
            if options is None:
                searches["hybrid"] = ours("hybrid")
            for tenant, size in corpus.measured.items():
                rows.append({"setup": setup, "rows": size, **await race(searches, corpus, tenant)})
    return rows


def measure(quick: bool = False) -> dict:
    total, sizes = (4000, (100, 2000)) if quick else (100_000, (100, 1000, 5000, 50_000))
    corpus = Corpus(total, sizes, questions=10 if quick else 60)
    settings = MemorySettings(index_threshold=1500) if quick else MemorySettings()
    with tempfile.TemporaryDirectory() as folder, Database(folder) as database:
        tier = MemoryTier(database, corpus, settings)
        asyncio.run(fill(tier, database.url(), corpus))
        rows = asyncio.run(compare(tier, database.url(), corpus))
        tier.close()
    return {"memories": total, "questions": len(corpus.questions), "rows": rows}


def reaching(results: dict) -> list[dict]:
    """Return the rows of the peer's fastest set-up that finds enough for every tenant."""
    setups = [[row for row in results["rows"] if row["setup"] == name] for name in PEER_SETUPS]
    enough = [rows for rows in setups if all(r["peer"]["recall"] >= WANTED_RECALL for r in rows)]
    return min(enough, key=lambda rows: sum(row["peer"]["ms"] for row in rows))


def table(results: dict) -> str:
    lines = [
        "| peer's set-up | tenant's rows | peer: top 10 found | peer, ms | ours: found | ours, ms "
        "| ratio |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for row in results["rows"]:
        peer, ours = row["peer"], row["ours"]
        ratio = f"{peer['ms'] / ours['ms']:.1f}" if peer["recall"] >= WANTED_RECALL else ""
        setup = f"**{row['setup']}**" if row in reaching(results) else row["setup"]
        lines.append(
            f"| {setup} | {row['rows']:,} | {peer['recall']:.1%} | {peer['ms']:.1f} "
            f"| {ours['recall']:.1%} | {ours['ms']:.1f} | {ratio} |"
        )
    hybrid = (
        f"{r['hybrid']['ms']:.1f} ms at {r['rows']:,}" for r in results["rows"] if "hybrid" in r
    )
    return "\n".join([*lines, "", f"Ours with words as well, the default: {', '.join(hybrid)}."])


def plot(results: dict, path: Path) -> None:
    tuned = reaching(results)
    untuned = [row for row in results["rows"] if row["setup"] == "HNSW, defaults"]
    contestants = {
        "langgraph-context": (tuned, "ours"),
        f"AsyncPostgresStore ({tuned[0]['setup']})": (tuned, "peer"),
        "AsyncPostgresStore (HNSW, defaults)": (untuned, "peer"),
    }

    def series(key: str, unit: float) -> dict:
        return {
            name: {f"{row['rows']:,} rows": row[side][key] * unit for row in rows}
            for name, (rows, side) in contestants.items()
        }

    with plots.figure(path, 2) as (found, speed):
        plots.bars(found, series("recall", 100), title="The true top 10 found", ylabel="%")
        plots.bars(speed, series("ms", 1), title="A search's time", ylabel="ms", form="{:.1f}")
