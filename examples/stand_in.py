"""A chat model that needs no key. In your own code, use `init_chat_model(...)` in its place."""

from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class StandIn(BaseChatModel):
    """After each user message it makes `calls`, one at a time, and then gives `answer`."""

    calls: list[tuple[str, dict]] = []  # noqa: RUF012
    answer: str = "Done."
    is_down: bool = False

    @property
    def _llm_type(self):
        return "stand-in"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        if self.is_down:
            raise ConnectionError("The provider is down.")
        # Older calls may have left the prompt, so each call's id says how many have been made.
        made = int(getattr(messages[-1], "tool_call_id", "0").partition("_")[0])
        reply = AIMessage(self.answer)
        if made < len(self.calls):
            name, arguments = self.calls[made]
            call = {"name": name, "args": arguments, "id": f"{made + 1}_{uuid4().hex[:8]}"}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])
