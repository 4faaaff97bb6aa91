"""The base of every group of settings."""

from typing import Any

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
