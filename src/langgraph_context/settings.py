"""The base of every group of settings."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from langgraph_context.errors import ConfigurationError


class Settings(BaseModel):
    """Frozen and validated. A bad value raises a `ConfigurationError` that names its field."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True
    )

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problems = (
                ".".join([type(self).__name__, *map(str, problem["loc"])]) + f": {problem['msg']}"
                for problem in error.errors()
            )
            raise ConfigurationError("; ".join(problems)) from None


S = TypeVar("S", bound=Settings)


def checked(argument: str, value: object, kind: type[S]) -> S:
    """Return an argument's settings: as given, from a dict of their fields, or the defaults."""
    if isinstance(value, kind):
        return value
    if value is None or isinstance(value, Mapping):
        return kind(**(value or {}))
    raise ConfigurationError(f"{argument} is a {type(value).__name__}. Give {kind.__name__}(...).")
