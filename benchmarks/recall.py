"""Evidence recall: how much of what a question needs is in its prompt, word for word."""

import asyncio
import gzip
import json
import random
import re
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.store.base import PutOp
from langgraph.store.postgres import AsyncPostgresStore

from benchmarks import plots
from langgraph_context import ContextManager
from langgraph_context.memory.local_model import LocalEmbeddings
from langgraph_context.memory.passages import passage_spans, searchable
from langgraph_context.postgres.database import Database

SETS = {"LoCoMo": "locomo", "REALTALK": "realtalk", "BEAM": "beam"}
WINDOW = 8000
PROMPT_TOKENS = 7200
LIVE_MESSAGES = 40
LIVE_QUESTIONS = 20

METHODS = {
    "recent": "the most recent messages",
    "store": "`AsyncPostgresStore`, filling the prompt",
    "loaded": "langgraph-context",
    "live": f"langgraph-context, mid-conversation ({LIVE_QUESTIONS} questions of each)",
}


class Remembering(Embeddings):
    """The default model, asked once for each text, since both contestants embed the same ones."""

    def __init__(self) -> None:
        self._model = LocalEmbeddings()
        self.vectors: dict[str, list[float]] = {}

    def embed_query(self, text: str) -> list[float]:
        if text not in self.vectors:
            self.vectors[text] = self._model.embed_query(text)
        return self.vectors[text]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]


class Listener(BaseChatModel):
    """Keeps the prompt that it was last sent, and says what it is told to."""

    prompt: list = []  # noqa: RUF012 (pydantic copies it)
    reply: AIMessage | None = None

    @property
    def _llm_type(self):
        return "listener"

    def _generate(self, messages, *_, **__) -> ChatResult:
        self.prompt = messages
        return ChatResult(generations=[ChatGeneration(message=self.reply or AIMessage("Noted."))])


def evidence_recall(evidence: list[str], prompt: str) -> float:
    """Return the share of the evidence's sentences, by length, that the prompt holds."""
    prompt = " ".join(prompt.split())
    parts = (part for text in evidence for part in re.split(r"(?<=[.!?])\s+|\n", text))
    sentences = [sentence for part in parts if (sentence := " ".join(part.split()))]
    return sum(len(each) for each in sentences if each in prompt) / sum(map(len, sentences))


def as_message(raw: dict) -> BaseMessage:
    kind = HumanMessage if raw["role"] == "user" else AIMessage
    stated = {"created_at": raw["time"]} if raw["time"] else {}
    return kind(raw["content"], id=raw["id"], name=raw["name"], response_metadata=stated)


def our_prompts(ctx: ContextManager, chat: dict, *, live: int) -> list[list[BaseMessage]]:
    """Play the last `live` messages as turns, then ask each question on a fork of its own."""
    model = Listener()
    agent = create_agent(model, middleware=[ctx.middleware()], checkpointer=ctx.checkpointer)
    config = {"configurable": {"tenant_id": chat["id"], "thread_id": f"live-{live}"}}
    messages = [as_message(raw) for raw in chat["messages"]]
    sent = 0
    for at in range(max(1, len(messages) - live), len(messages)):
        if (messages[at - 1].type, messages[at].type) == ("human", "ai"):
            model.reply = messages[at]
            agent.invoke({"messages": messages[sent:at]}, config)
            sent = at + 1
    model.reply = None
    fork = agent.update_state(config, {"messages": messages[sent:]}, as_node="model")
    fork["configurable"].update(config["configurable"])
    prompts = []
    for question in chat["questions"]:
        agent.invoke({"messages": question["question"]}, fork)
        prompts.append(model.prompt)
    return prompts


def filled(ctx: ContextManager, texts: list[str], question: str) -> list[int]:
    """Return the indexes of the leading texts that fit in a prompt beside the question."""
    left = PROMPT_TOKENS - ctx.estimate_tokens(question)
    for index, text in enumerate(texts):
        if (left := left - ctx.estimate_tokens(f"{text}\n")) < 0:
            return list(range(index))
    return list(range(len(texts)))


async def store_prompts(ctx: ContextManager, url: str, model: Embeddings, chat: dict) -> list[str]:
    """The peer searches exactly, over our own passages, and has the whole prompt for its hits."""
    passages = [
        (raw["content"][start:end], raw["name"] or raw["role"])
        for raw in chat["messages"]
        for start, end in passage_spans(raw["content"])
    ]
    index = {"dims": 384, "embed": model, "fields": ["text"]}
    async with AsyncPostgresStore.from_conn_string(url, index=index) as store:
        await store.setup()
        await store.conn.execute("DROP INDEX IF EXISTS store_vectors_embedding_idx")
        await store.abatch(
            PutOp((chat["id"],), str(number), {"text": searchable(*passage)})
            for number, passage in enumerate(passages)
            if passage[0].strip()
        )
        prompts = []
        for question in (each["question"] for each in chat["questions"]):
            hits = await store.asearch((chat["id"],), query=question, limit=500)
            kept = filled(ctx, [hit.value["text"] for hit in hits], question)
            numbers = sorted(int(hits[at].key) for at in kept)
            prompts.append("".join(passages[number][0] for number in numbers))
    return prompts


def recent_prompt(ctx: ContextManager, chat: dict, question: str) -> str:
    newest_first = [searchable(m["content"], m["name"] or "") for m in reversed(chat["messages"])]
    return "\n".join(newest_first[at] for at in filled(ctx, newest_first, question))


def score_chat(ctx: ContextManager, url: str, model: Embeddings, chat: dict) -> dict[str, list]:
    questions = chat["questions"]
    sample = random.Random(0).sample(questions, min(len(questions), LIVE_QUESTIONS))
    ours = {
        "loaded": our_prompts(ctx, chat, live=0),
        "live": our_prompts(ctx, {**chat, "questions": sample}, live=LIVE_MESSAGES),
    }
    prompts = {
        "recent": [recent_prompt(ctx, chat, each["question"]) for each in questions],
        "store": asyncio.run(store_prompts(ctx, url, model, chat)),
        **{name: ["\n".join(m.text for m in p) for p in each] for name, each in ours.items()},
    }
    texts = {raw["id"]: raw["content"] for raw in chat["messages"]}
    scores = {
        name: [
            evidence_recall([texts[key] for key in question["evidence"]], prompt)
            for question, prompt in zip(sample if name == "live" else questions, each, strict=True)
        ]
        for name, each in prompts.items()
    }
    return {**scores, "tokens": [ctx.estimate_tokens(p) for each in ours.values() for p in each]}


def measure(data: Path, quick: bool = False, model: Embeddings | None = None) -> dict:
    model = model or Remembering()
    results = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        Database(folder) as database,
        ContextManager(
            window=WINDOW,
            database=database.url(),
            summarizer="extractive",
            embeddings=model,
            background=False,
        ) as ctx,
    ):
        for label, name in SETS.items():
            with gzip.open(Path(data) / f"{name}.jsonl.gz", "rt", encoding="utf-8") as file:
                chats = [json.loads(line) for line in file]
            scores = defaultdict(list)
            for number, chat in enumerate(chats[: 1 if quick else None]):
                chat["questions"] = chat["questions"][: 10 if quick else None]
                for method, values in score_chat(ctx, database.url(), model, chat).items():
                    scores[method] += values
                    # The ranking's weights were fitted on the first, third, fifth... of each set.
                    if method == "loaded" and number % 2:
                        scores["held_out"] += values
            results[label] = {
                "questions": len(scores["recent"]),
                "largest_prompt": max(scores.pop("tokens")),
                **{method: statistics.mean(values) for method, values in scores.items()},
            }
    return results


def table(results: dict) -> str:
    rows = {**METHODS, "held_out": "langgraph-context, on the held-out conversations alone"}
    lines = [f"| evidence recall | {' | '.join(results)} |", "|---|" + "--:|" * len(results)]
    for method, label in rows.items():
        if all(method in each for each in results.values()):
            cells = (f"{each[method]:.1%}" for each in results.values())
            lines.append(f"| {label} | {' | '.join(cells)} |")
    for key, label in (
        ("questions", "questions"),
        ("largest_prompt", "our largest prompt, tokens"),
    ):
        lines.append(f"| {label} | {' | '.join(f'{each[key]:,}' for each in results.values())} |")
    return "\n".join(lines)


def plot(results: dict, path: Path) -> None:
    series = {
        METHODS[method].partition(" (")[0]: {
            name: 100 * each[method] for name, each in results.items()
        }
        for method in ("loaded", "live", "store", "recent")
    }
    with plots.figure(path) as (axes,):
        title = f"A question's evidence that is in the prompt, in a window of {WINDOW:,} tokens"
        plots.bars(axes, series, title=title, ylabel="%")
