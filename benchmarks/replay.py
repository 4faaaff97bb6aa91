"""Recorded agent runs: do the prompts fit, are they valid, and are they counted as billed?"""

import contextlib
import copy
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import after_model, wrap_model_call
from langchain_core.messages import trim_messages
from langchain_core.messages.utils import count_tokens_approximately
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.contestants import BUDGET, OURS, PEERS, Model
from langgraph_context import ContextManager
from langgraph_context.models.usage import reported_input_tokens, without_usage
from langgraph_context.replay.player import Player
from langgraph_context.replay.recordings import Recording, read_recordings
from tests.support.checker import prompt_size, unpaired_calls, violations

#: Each set's window, and the vocabulary by which its prompts are judged.
SETS = {
    "tau-airline": (6_000, "o200k_base"),
    "mini-swe": (8_000, "cl100k_base"),
    "coding-session": (32_000, "cl100k_base"),
}
SUMMARY = "The work so far went as planned. " * 25
TOLERANCE = 0.05
# So large that nothing is compacted, and the prompt is the one that the provider counted.
WHOLE_LOG = 2_000_000
QUICK_RUNS, QUICK_MESSAGES = 2, 60


def measure(data, quick=False):
    results = {"prompts": {}, "counts": {}}
    for name, (window, encoding) in SETS.items():
        recordings = read_recordings(Path(data) / f"{name}.jsonl.gz")
        if quick:
            recordings = [_shortened(recording) for recording in recordings[:QUICK_RUNS]]
        sent = {OURS: _our_prompts(recordings, window)}
        for peer, middleware in {**PEERS, "trim_messages": _trimming}.items():
            sent[peer] = _peer_prompts(recordings, window, middleware)
        results["prompts"][f"{name} at {window:,}"] = {
            contestant: _judged(prompts, window, encoding) for contestant, prompts in sent.items()
        }
        if counts := _counting_errors(recordings):
            results["counts"][name] = counts
    return results


def _shortened(recording):
    messages = recording.messages[:QUICK_MESSAGES]
    return Recording(name="", messages=messages, tools=recording.tools, model=recording.model)


def _judged(prompts, window, encoding):
    score = Counter(calls=0, failed=0, too_large=0, unpaired=0, invalid=0, largest=0)
    for prompt, tools in prompts:
        score["calls"] += 1
        if prompt is None:
            score["failed"] += 1
            continue
        size = prompt_size(prompt, tools, encoding)
        score["largest"] = max(score["largest"], size)
        score["too_large"] += size > window
        score["unpaired"] += bool(unpaired_calls(prompt))
        score["invalid"] += bool(violations(prompt))
    return dict(score)


def _our_prompts(recordings, window):
    """Yield the prompts of `langgraph-context replay`: a graph, PostgreSQL and recall."""
    settings = {"window": window, "summarizer": "extractive", "background": False}
    with (
        tempfile.TemporaryDirectory() as folder,
        ContextManager(recordings[0].model, database=folder, **settings) as ctx,
    ):
        for recording in recordings:
            yield from (
                (call.work.messages, recording.tools) for call in Player(ctx, recording).play()
            )


@contextlib.contextmanager
def _trimming(summarizer, window, fixed):
    @wrap_model_call
    def trim(request, handler):
        room = int(window * BUDGET - fixed)
        kept = trim_messages(
            request.messages, max_tokens=room, token_counter=prompt_size, start_on="human"
        )
        return handler(request.override(messages=kept))

    yield trim


@after_model(can_jump_to=["end"])
def _no_tool_runs(state, runtime):
    return {"jump_to": "end"}


class _Unserialised:
    """Keeps a peer's state as objects, since encoding it would take most of the run."""

    def dumps_typed(self, value):
        return "object", copy.copy(value)

    def loads_typed(self, stored):
        return copy.copy(stored[1])


def _peer_prompts(recordings, window, peer):
    for recording in recordings:
        log = [without_usage(message) for message in recording.messages]
        system = log.pop(0) if log[0].type == "system" else None
        fixed = prompt_size([system] if system else [], recording.tools)
        with peer(Model(reply=lambda _: SUMMARY), window, fixed) as middleware:
            yield from ((prompt, recording.tools) for prompt in _played(log, system, middleware))


def _played(log, system, middleware):
    """Yield the prompt that an agent sends for each reply, or None where its turn fails."""
    sent = []
    replies = [position for position, message in enumerate(log) if message.type == "ai"]
    model = Model(reply=lambda prompt: sent.append(prompt) or log[position])
    agent = create_agent(
        model,
        system_prompt=system,
        middleware=[middleware, _no_tool_runs],
        checkpointer=InMemorySaver(serde=_Unserialised()),
    )
    config, start = {"configurable": {"thread_id": "t"}}, 0
    for position in replies:
        try:
            agent.invoke({"messages": log[start:position]}, config, durability="exit")
            start = position + 1
        except Exception:
            start = position  # The reply joins the thread with the next turn's input.
        yield sent.pop() if sent else None


def _counting_errors(recordings):
    """Compare counts of each recorded prompt with the provider's, a run's first call aside."""
    errors = {}
    for recording in recordings:
        log = list(recording.messages)
        reports = [(at, size) for at, m in enumerate(log) if (size := reported_input_tokens(m))]
        with ContextManager(recording.model, window=WHOLE_LOG, summarizer="extractive") as ctx:
            counters = {
                OURS: lambda messages, ctx=ctx: ctx.compile(messages).token_usage["total"],
                "tiktoken": prompt_size,
                "LangChain's approximation": count_tokens_approximately,
                "the same, scaled by usage": _scaled_approximation,
            }
            for at, size in reports[1:]:
                for name, count in counters.items():
                    errors.setdefault(name, []).append(abs(count(log[:at]) / size - 1))
    return {
        name: {
            "calls": len(found),
            "within_tolerance": sum(error <= TOLERANCE for error in found),
            "median_error": statistics.median(found),
            "worst_error": max(found),
        }
        for name, found in errors.items()
    }


def _scaled_approximation(messages):
    """Give LangChain the recorded usage in the fields where it looks for it."""

    def with_usage(message):
        if not (usage := message.additional_kwargs.get("usage")):
            return message
        usage = usage | {"total_tokens": usage["input_tokens"] + usage["output_tokens"]}
        metadata = {"usage_metadata": usage, "response_metadata": {"model_provider": "recorded"}}
        return message.model_copy(update=metadata)

    return count_tokens_approximately(map(with_usage, messages), use_usage_metadata_scaling=True)


def table(results):
    lines = [
        "| set and window | library | calls | failed | over the window | unpaired calls "
        "| any rule broken | largest prompt |",
        "|---|---|---:|---:|---:|---:|---:|---:|",
    ]
    columns = ("calls", "failed", "too_large", "unpaired", "invalid", "largest")
    for name, scores in results["prompts"].items():
        for contestant, score in scores.items():
            figures = " | ".join(f"{score[column]:,}" for column in columns)
            lines.append(f"| {name} | {contestant} | {figures} |")
    lines += [
        "",
        "| set | counter | calls | within 5% | median error | worst error |",
        "|---|---|---:|---:|---:|---:|",
    ]
    for name, scores in results["counts"].items():
        lines += [
            f"| {name} | {counter} | {s['calls']:,} | {s['within_tolerance'] / s['calls']:.1%} "
            f"| {s['median_error']:.1%} | {s['worst_error']:.0%} |"
            for counter, s in scores.items()
        ]
    return "\n".join(lines)
