from langgraph.checkpoint.conformance import checkpointer_test, validate

from langgraph_context.sessions.checkpointer import Checkpointer


async def test_all_eight_capabilities_pass(ordinary_database):
    @checkpointer_test(name="langgraph-context")
    async def checkpointer():
        yield Checkpointer(ordinary_database).for_tenant("acme")

    report = await validate(checkpointer)

    assert [failure for result in report.results.values() for failure in result.failures] == []
    assert sum(result.passed is True for result in report.results.values()) == 8
