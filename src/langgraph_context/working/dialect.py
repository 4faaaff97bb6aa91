"""What a model demands of a prompt beyond the rules that every prompt follows."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Dialect:
    """A model's own rules. The defaults describe a prompt that most providers accept."""

    client: str | None = None
    """The LangChain client that sends the prompt, as it signs its replies in `model_provider`."""

    binds_thinking: bool = False
    """A thinking block is valid only after the exact prefix that it was written for."""

    cache_breakpoints: bool = False
    """Nothing is cached unless the prompt carries `cache_control` markers."""

    nine_character_ids: bool = False
    """Tool call ids must be nine letters or digits."""

    strict_alternation: bool = False
    """An assistant message must stand between a tool result and a user message."""

    no_system_role: bool = False
    """The chat template rejects a system message."""

    thought_signatures: bool = False
    """The first call of each step in the current turn must carry a thought signature."""
