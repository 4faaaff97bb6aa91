"""Where a database is: at a URL, in any of its spellings, or in a folder."""

import os
import re
from pathlib import Path

from langgraph_context.errors import ConfigurationError

_URL = re.compile(r"([a-z][\w.-]*)(?:\+(\w+))?://(.*)", re.IGNORECASE | re.DOTALL)
_KEYWORDS = re.compile(r"(^|\s)(host|hostaddr|dbname|service|password)\s*=")
_REMEDY = "Give a URL such as postgresql://user:password@host/name, or a folder."


def parse_location(location: str | os.PathLike[str]) -> str | Path:
    """Return a connection string that libpq reads, or the embedded server's absolute folder."""
    if isinstance(location, os.PathLike):
        return Path(location).expanduser().absolute()
    if not isinstance(location, str) or not location.strip():
        raise ConfigurationError(f"The database is neither a URL nor a folder. {_REMEDY}")
    if url := _URL.fullmatch(location.strip()):
        scheme, driver, rest = url.groups()
        if scheme.lower() not in ("postgres", "postgresql"):
            raise ConfigurationError(f"A {scheme}:// URL is not PostgreSQL's. {_REMEDY}")
        if driver == "asyncpg":
            rest = re.sub(r"(?<=[?&])ssl=(?!true)", "sslmode=", rest)
            rest = re.sub(r"(?<=[?&])(prepared_)?statement_cache_size=\d+&?", "", rest).rstrip("?&")
        return f"postgresql://{rest}"
    if _KEYWORDS.search(location):
        return location
    # Otherwise a mistyped URL would become a folder, with the password in its name.
    if re.match(r"(jdbc:)?postgres(ql)?(\+\w+)?:|[^/]*:[^/]*@", location, re.IGNORECASE):
        raise ConfigurationError(f"The database looks like a mistyped URL. {_REMEDY}")
    return Path(location).expanduser().absolute()
