"""Tells whether a reply holds generated code, which is worth a snapshot."""

import re

_FENCE = re.compile(r"^[ \t>]*(?:```|~~~)[`~]*[ \t]*([\w+#.-]*)[^\n`]*$", re.MULTILINE)
_PROSE = frozenset({"text", "txt", "plain", "plaintext", "markdown", "md", "output", "log"})
_STATEMENT = re.compile(
    r"""^[ \t]{0,40}(?:
        (?:async\ )?(?:def|function|func|fn)\ \w+[ ]?\(
      | class\ \w+(?:\([\w., ]*\))?(?::|\ ?\{)[ \t]*$
      | (?:const|let|var)\ \w+\ ?=
      | from\ [\w.]+\ import\ \w
      | \#include\ ?[<"]
      | \#!/
    )""",
    re.MULTILINE | re.VERBOSE,
)


def contains_code(text: str) -> bool:
    """Say whether a text has a fenced block that is not marked as prose, or a bare definition."""
    fences = list(_FENCE.finditer(text))
    for opening, closing in zip(fences[::2], [*fences[1::2], None], strict=False):
        block = text[opening.end() : closing.start() if closing else None]
        if block.strip() and opening[1].lower() not in _PROSE:
            return True
    return _STATEMENT.search(text) is not None
