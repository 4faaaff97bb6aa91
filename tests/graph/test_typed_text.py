"""Whatever is typed after a command's name, the thread gets an answer and goes on."""

from itertools import count

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from langgraph_context import ContextManager
from langgraph_context.graph.commands import USAGE
from tests.memory.talk import agent_of, config
from tests.support.embedders import WordEmbeddings

NAMES = sorted({usage.split(" [")[0].split(" <")[0] for usage in USAGE})
AWKWARD = ["0", "1", "-1", "2k", "9" * 40, "٣", "²", "1e9", "--fast", "--force", "all", "%s", "'"]
AWKWARD += ["\x00", "\ud800", "\x1b[2J", "x" * 5000, "00000000-0000-0000-0000-000000000000"]

arguments = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=12), max_size=2)
commands = st.builds(
    lambda name, gap, words: gap.join([name, *words]),
    st.sampled_from([*NAMES, *map(str.upper, NAMES)]),
    st.sampled_from([" ", "\t", "\r\n", "\u00a0"]),
    arguments,
)


def test_any_command_is_answered_without_the_model_and_the_thread_goes_on(database_url):
    @settings(max_examples=25, suppress_health_check=list(HealthCheck))
    @given(st.lists(commands, min_size=3, max_size=5))
    def check(typed):
        run = config(f"t{next(threads)}")
        agent.invoke({"messages": "My locker code is 4821."}, run)
        model.prompts.clear()
        for text in typed:
            *_, answer = agent.invoke({"messages": text}, run)["messages"]
            assert (answer.type, bool(answer.text), model.prompts) == ("ai", True, [])

        assert agent.invoke({"messages": "Hello."}, run)["messages"][-1].text == "Noted."
        assert "/" not in model.prompts[0].replace("</", "")

    threads = count()
    options = {"summarizer": "extractive", "embeddings": WordEmbeddings(), "background": False}
    with ContextManager(window=2000, database=database_url, commands=True, **options) as ctx:
        agent, model = agent_of(ctx)
        check()
