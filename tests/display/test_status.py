import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from langgraph_context.display.sections import Part, cells_of
from langgraph_context.display.terminal import status_view, usage_line
from langgraph_context.gpu.reports import GuardStatus
from langgraph_context.working.plan import CompactionReport
from tests.display.statuses import Page, card, drawn, status, windows


def surfaces(shown):
    """Return the words of the command's answer, the terminal and the notebook."""
    return [str(shown), drawn(status_view(shown, 200))[1], Page(shown).text]


@given(
    model=st.from_regex(r"[a-z]{1,8}/[a-z0-9.:-]{0,20}[a-z]", fullmatch=True),
    window=windows,
    session=st.integers(1, 10**6),
    memory=st.integers(1, 10**5),
    used_gib=st.integers(1, 80),
    kv_type=st.sampled_from(["f16", "q8_0", "q4_0"]),
    kv_mib=st.integers(1, 1023),
    snapshots=st.integers(0, 500),
    strategy=st.sampled_from(["hybrid", "summarize", "truncate"]),
    percent=st.integers(31, 100),
    before=st.integers(2, 10**6),
)
def test_every_surface_shows_the_whole_status(
    model, window, session, memory, used_gib, kv_type, kv_mib, snapshots, strategy, percent, before
):
    shown = status(
        session,
        memory=memory,
        window=window,
        model=model,
        gpu=card(used_gib, kv_type, kv_mib),
        snapshots=snapshots,
        compression={"strategy": strategy, "summarizer": "small", "compact_at": percent / 100},
        last_compaction=CompactionReport(
            strategy=strategy,
            reason="manual",
            start=0,
            stop=4,
            tokens_before=before,
            tokens_after=1,
        ),
    )
    facts = [
        f"Model {model}",
        f"{session + memory:,} of {window:,} tokens",
        f"session {session:,}",
        f"memory {memory:,}",
        f"VRAM {used_gib}.0 GiB of 80.0 GiB",
        f"KV cache {kv_type}, {kv_mib}.0 MiB",
        f"Snapshots {snapshots} ",
        f"Compression {strategy} at {percent}%, summaries by small",
        f"Last compaction {before:,} to 1 tokens",
    ]
    for surface in surfaces(shown):
        words = " ".join(surface.replace(": ", " ").split())
        assert [fact for fact in facts if fact not in words] == []
    data = json.loads(json.dumps(shown.as_dict()))
    assert (data["model"], data["snapshots"], data["gpu"]["kv_type"]) == (model, snapshots, kv_type)


@given(window=windows, over=st.integers(-80, 500) | st.integers(-1, 1), recalled=st.integers(0, 3))
@example(window=1000, over=0, recalled=0)
@example(window=1000, over=1, recalled=0)
def test_the_warning_shows_above_four_fifths_and_only_there(window, over, recalled):
    tokens = window * 4 // 5 + over
    memory = tokens * recalled // 4
    shown = status(tokens - memory, memory=memory, window=window)
    assert [("% full" in surface) for surface in surfaces(shown)] == [over > 0] * 3
    assert (shown.as_dict()["warning"] is not None) == (over > 0)


@pytest.mark.parametrize(
    ("session", "memory", "compact_at", "advice"),
    [
        (850, 0, 0.8, "It will be compacted at the next turn."),
        (450, 400, 0.8, "Recalled text gives way as the conversation grows."),
        (850, 0, 1.0, "It will be compacted at 900 tokens."),
    ],
)
def test_the_warning_says_what_will_happen(session, memory, compact_at, advice):
    shown = status(session, memory=memory, compression={"compact_at": compact_at})
    assert shown.warning == f"The context is 85% full. {advice}"


def test_what_cannot_be_read_is_said():
    assert "VRAM: no local model is being watched" in str(status())
    remote = status(gpu=GuardStatus(placement="remote_server", degraded=("No answer.",)))
    assert str(remote).endswith(
        "VRAM: on another host\nKV cache: f16, size unknown; pressure normal\nDegraded: No answer."
    )


def test_memory_pressure_calls_for_attention():
    pressed = status(gpu=GuardStatus(placement="in_process", level="shrink"))
    assert str(pressed).endswith("Notice: Memory is short, so the guard is keeping prompts small.")
    assert usage_line(pressed).plain.endswith("memory pressure: shrink")


def test_the_bar_reads_without_colour():
    line = usage_line(status(400, memory=100)).plain
    assert line == "━━━━━━━━━━────────── 500 of 1,000 tokens (50%) · 100 recalled"


@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=6), windows, st.integers(1, 200))
def test_a_bar_is_as_full_as_the_window_to_the_nearest_cell(sizes, window, width):
    cells = cells_of([Part("kept", size) for size in sizes], window, width)
    assert min(cells) >= 0
    assert abs(sum(cells) - min(1, sum(sizes) / window) * width) <= 0.5 + 1e-9
