"""What a replay measured, beside what sending everything would have taken."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, convert_to_openai_messages

from langgraph_context.models.counting import counter_for
from langgraph_context.models.profile import profile_of
from langgraph_context.replay.bill import TYPICAL_PRICES, Bill, shared_messages
from langgraph_context.replay.player import ModelCall
from langgraph_context.replay.recordings import Recording
from langgraph_context.working.messages import text_of
from langgraph_context.working.plan import CompactionReport
from langgraph_context.working.receipt import SECTIONS, Receipt, WorkingContext

REPORT_VERSION = 1


class Compaction(NamedTuple):
    call: int
    report: CompactionReport


class Recall(NamedTuple):
    """What came back for the user's message before a call."""

    call: int
    request: str
    passages: int
    tokens: int


@dataclass(slots=True)
class Outcome:
    """The figures of one conversation, which grow call by call. Calls are numbered from 1."""

    recording: Recording
    managed: list[Bill] = field(default_factory=list)
    everything: list[Bill] = field(default_factory=list)
    usages: list[Mapping[str, int]] = field(default_factory=list)
    compactions: list[Compaction] = field(default_factory=list)
    recalls: list[Recall] = field(default_factory=list)
    degraded: Counter[str] = field(default_factory=Counter)
    last: ModelCall | None = None
    #: The thread, if it was kept.
    thread_id: str | None = None
    #: The prompt that a new question would get.
    asked: WorkingContext | None = None
    #: Why the replay stopped early.
    error: str | None = None

    @property
    def receipt(self) -> Receipt | None:
        return self.last.work.receipt if self.last else None

    def add(self, call: ModelCall) -> None:
        receipt = call.work.receipt
        self._bill(call)
        self.usages.append(receipt.token_usage)
        self.degraded.update(receipt.degraded)
        # A prompt also breaks with the last when recalled text gives way, which is no compaction.
        if receipt.compaction and receipt.compaction != (
            self.last and self.last.work.receipt.compaction
        ):
            self.compactions.append(Compaction(len(self.usages), receipt.compaction))
        self._note_recall(call)
        self.last = call

    def _bill(self, call: ModelCall) -> None:
        receipt, log, prompt = call.work.receipt, self.recording.messages, call.work.messages
        model = profile_of(receipt.model)
        counter = counter_for(model)
        tools = counter.tools(self.recording.tools)

        def size(messages: Iterable[BaseMessage]) -> int:
            return sum(map(counter.message, messages))

        def bill(prompt: int, shared: int) -> Bill:
            reply, prices = counter.message(log[call.position]), model.prices or TYPICAL_PRICES
            return Bill.of_call(
                prompt=prompt, shared=shared, reply=reply, budget=receipt.budget, prices=prices
            )

        if self.last is None:
            shared = sent_before = 0
            whole = tools + counter.reply_overhead + size(log[: call.position])
        else:
            shared = tools + size(prompt[: shared_messages(self.last.work.messages, prompt)])
            sent_before = self.everything[-1].tokens - counter.reply_overhead
            whole = self.everything[-1].tokens + size(log[self.last.position : call.position])
        self.managed.append(bill(tools + counter.reply_overhead + size(prompt), shared))
        self.everything.append(bill(whole, sent_before))

    def _note_recall(self, call: ModelCall) -> None:
        news = self.recording.messages[self.last.position if self.last else 0 : call.position]
        requests = [message for message in news if message.type == "human"]
        receipt, before = call.work.receipt, self.receipt
        # Earlier turns' recalled text either stays, at the front, or has gone.
        stayed = before and receipt.recalled[: len(before.recalled)] == before.recalled
        passages = len(receipt.recalled) - (len(before.recalled) if before and stayed else 0)
        if requests and passages:
            tokens = receipt.token_usage["memory"]
            self.recalls.append(Recall(len(self.usages), text_of(requests[-1]), passages, tokens))


def as_json(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return {
        "version": REPORT_VERSION,
        "totals": totals(outcomes),
        "conversations": [_conversation(outcome) for outcome in outcomes],
    }


def totals(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    usages = [usage for outcome in outcomes for usage in outcome.usages]
    return {
        "messages": sum(len(outcome.recording.messages) for outcome in outcomes),
        "calls": len(usages),
        "tokens_by_section": {name: sum(usage[name] for usage in usages) for name in SECTIONS},
        "managed": _total(bill for outcome in outcomes for bill in outcome.managed),
        "everything": _total(bill for outcome in outcomes for bill in outcome.everything),
        "compactions": sum(len(outcome.compactions) for outcome in outcomes),
        "recalls": sum(len(outcome.recalls) for outcome in outcomes),
        "degraded": dict(sum((outcome.degraded for outcome in outcomes), Counter())),
    }


def _total(bills: Iterable[Bill]) -> dict[str, Any]:
    bill = Bill.total(bills)
    figures = asdict(bill) | {"cache_reuse": bill.cache_reuse}
    return {name: round(figure, 6) for name, figure in figures.items()}


def _conversation(outcome: Outcome) -> dict[str, Any]:
    receipt, asked = outcome.receipt, outcome.asked
    return {
        "name": outcome.recording.name,
        "thread_id": outcome.thread_id,
        "error": outcome.error,
        **{name: getattr(receipt, name, None) for name in ("model", "window", "budget")},
        **totals([outcome]),
        "prompt_tokens": [usage["total"] for usage in outcome.usages],
        "compaction_log": [
            {"call": call, **asdict(report)} for call, report in outcome.compactions
        ],
        "recall_log": [recall._asdict() for recall in outcome.recalls],
        "ask": asked
        and {
            "prompt": convert_to_openai_messages(asked.messages),
            "receipt": asked.receipt.as_dict(),
        },
    }
