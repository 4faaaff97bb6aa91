"""Regular expressions compiled at first use, since those over whole scripts slow an import."""

import re
from typing import Any, cast


class _Lazy:
    def __init__(self, pattern: str, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(*self._source), name)
        setattr(self, name, value)
        return value


def lazy_pattern(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Return what has a compiled pattern's methods. It cannot be passed to `re`'s functions."""
    return cast("re.Pattern[str]", _Lazy(pattern, flags))
