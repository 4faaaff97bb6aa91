import pytest
from matplotlib.figure import Figure

from langgraph_context import ContextManager
from langgraph_context.display.plot import plot_tokens, record
from langgraph_context.errors import InputError
from tests.support.chats import chat


@pytest.fixture(scope="module")
def run():
    """The receipts of twenty turns, and the calls at which a compaction was announced."""
    messages, calls = chat(20), []
    with ContextManager(window=1200) as ctx, record(ctx) as receipts:
        ctx.subscribe(lambda e: e.kind == "compaction_started" and calls.append(len(receipts) + 1))
        for length in range(1, len(messages), 2):
            ctx.compile(messages[:length], "Be brief.")
    return receipts, calls


def legend_of(figure):
    return [label.get_text() for label in figure.axes[0].get_legend().get_texts()]


def test_sections_are_stacked_and_compactions_marked(run):
    receipts, calls = run
    figure = plot_tokens(receipts)
    *_, top, budget = figure.axes[0].patches
    assert list(top.get_data().values) == [receipt.token_usage["total"] for receipt in receipts]
    assert set(budget.get_data().values) == {receipts[0].budget}
    assert len(calls) > 1
    assert [x for x, _ in figure.axes[0].collections[0].get_offsets()] == calls
    assert legend_of(figure) == ["system", "summary", "kept", "compaction", "budget"]


def test_runs_are_compared_under_any_name(run):
    figure = plot_tokens({r"$\oops$": run[0], "short": run[0][:1]})
    assert legend_of(figure)[:2] == [r"$\oops$", "short"]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_it_draws_on_the_callers_axes(run):
    figure = Figure()
    assert plot_tokens(run[0], ax=figure.add_subplot()) is figure


@pytest.mark.parametrize("given", [[], {}, {"a": []}, None, [1, 2]])
def test_anything_but_receipts_is_refused(given):
    with pytest.raises(InputError, match="needs a list of receipts"):
        plot_tokens(given)


def test_recording_keeps_to_its_thread_and_its_block():
    with ContextManager() as ctx:
        with record(ctx, tenant_id=7, thread_id="a") as receipts:
            for tenant, thread in [(7, "a"), (7, "b"), (8, "a")]:
                ctx.compile([("user", "Hello")], tenant_id=tenant, thread_id=thread)
        ctx.compile([("user", "Hello")], tenant_id=7, thread_id="a")
    assert len(receipts) == 1
