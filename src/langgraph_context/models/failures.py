"""Telling a prompt that was too long from the errors that only look like one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from langgraph_context.patterns import lazy_pattern

_MAX_CAUSES = 6
_MAX_TEXT = 4000

_OVERFLOW_TYPES = lazy_pattern(r"Context(Overflow|Window(Exceeded|Overflow)|Length(Exceeded)?)")
_UNRELATED_TYPES = lazy_pattern(r"RateLimit|Throttl|ResourceExhausted|Timeout|Authentication")
_UNRELATED_STATUSES = frozenset({401, 402, 408, 429})


def _any_of(*patterns: str) -> re.Pattern[str]:
    return lazy_pattern("|".join(patterns), re.IGNORECASE)


_RATE_OR_MONEY = _any_of(
    r"rate.?limit|throttl|too many requests|\bquota\b|resource.?exhausted|\b(tpm|tpd|rpm|itpm)\b",
    r"tokens? ?(per|/|a) ?(min|hour|day|sec|month)|(daily|hourly|monthly|weekly) (token|limit)",
    r"please wait|credits?\b|can only afford|insufficient (balance|funds)|usage limit",
)
_NOT_THE_PROMPT = _any_of(
    r"deadline exceeded|context cancell?ed|out of memory|more system memory",
    r"(took|tak(es|ing|en)|wait(ed|ing)|ran|running) (\w+ )?too long|timed out",
    r"string.{0,20}(too long|above.max)|array.{0,12}(too long|above.max)|\bimage.{0,40}exceed",
    r"(range of|invalid) .?max_(\w+_)?tokens",
)
_REPLY_LIMIT = _any_of(
    r"max_?(\w+_?)?tokens.{0,60}(too large|exceed|must be|greater|>|less than)",
    r"(output|completion) tokens?.{0,30}(exceed|limit|maximum)|maximum tokens you requested",
    r"(exceed|max)\w* .{0,40}(output|completion) token",
)
_PROMPT = r"(prompt|inputs?|messages?|conversation|history|request|context|query)"
_WINDOW = (
    r"(context.(window|length|size|limit)|n_ctx|num_ctx|max.(model|seq\w*).len"
    r"|(model|sequence|prompt|input).(token.)?(length|limit))"
)
_TOO_MUCH = r"(exceed|too (long|large|big|many)|(long|larg|great)er than|overflow|not fit)"
_NAMES_THE_PROMPT = _any_of(r"prompt|input|messages|conversation")
_OVERFLOW = _any_of(
    rf"{_TOO_MUCH}.{{0,80}}{_WINDOW}",
    rf"{_WINDOW}.{{0,80}}({_TOO_MUCH}|is full|not enough|reached)",
    rf"\b{_PROMPT}.{{0,40}}too.long",
    rf"\b(prompt|input).{{0,40}}{_TOO_MUCH}.{{0,60}}(token|length)",
    rf"\b{_PROMPT}.{{0,40}}tokens?\b.{{0,40}}({_TOO_MUCH}|must be <)",
    r"max(imum)? (context|prompt|input) (length|size|window)( is|:| of)",
    r"(reduce|shorten) (the |your )?(length of (the |your )?)?(messages|prompt|input)",
    r"too many (total text bytes|(input |prompt )?tokens)|token.limit.exceeded",
    r"exceed\w*.{0,30}token limit|tokens_limit_reached|max size: \d+ tokens",
    r"context.(overflow|exceeded)",
    r"range of input length|inputs.{0,10}must have less than \d+ tokens",
    r"(上下文|输入|提示词?|prompt).{0,20}(超长|过长|超过|超出)|(超过|超出).{0,20}上下文",
)

# In each list, the more specific wording comes first.
_LIMIT = (
    r"n_ctx\W{1,6}(\d+)",
    r"\d+ ?(?:tokens )?> ?(\d+)(?! ?-|\d)",
    r"(?:context|prompt|input|model|sequence).(?:length|window|size|limit)\W{0,3}"
    r"(?:is only|is|of only|of|:|\()\W{0,3}(\d+)",
    r"(\d+) (?:tokens? )?max(?:imum)?\b",
    # In MiniMax's "exceeds limit (2013)", the number is an error code.
    r"(?!limit \(\d+\))(?:limit|allowed|maximum|max size)"
    r"(?: of| is| for this model is)?\W{1,4}(\d+)",
    r"(?:<=|less than|cannot exceed|\[1,) ?(\d+)",
)
_USED = (
    r"n_prompt_tokens\W{1,6}(\d+)",
    r"(\d+) (?:in (?:the|your) (?:messages|prompt)|of text input|input tokens|.inputs. tokens)",
    r"(\d+) \+ \d+ ?>",
    r"(\d+)(?: tokens)? ?>",
    r"(?:resulted in|contains|requested(?: about| tokens)?|token count(?: of)?|keep the first"
    r"|current length is|given|request|(?:prompt|input) \(length|input(?= \())\W{1,3}(\d+)",
    r"(?:received|prompt tokens|input length)\W{1,3}(\d+)",
)


@dataclass(frozen=True, slots=True)
class Overflow:
    """A provider's refusal of a prompt as too long, with the token counts that it gave."""

    limit: int | None = None
    used: int | None = None


def overflow_of(error: BaseException) -> Overflow | None:
    """Return the overflow that an error reports, or None if a shorter prompt would not help."""
    chain = list(_causes(error))
    text = " ".join(map(_text_of, chain))
    types = " ".join(base.__name__ for cause in chain for base in type(cause).__mro__)
    # Gateways file rate limits under their overflow type and the reverse, so words go first.
    if _RATE_OR_MONEY.search(text):
        return None
    if not _OVERFLOW_TYPES.search(types):
        unrelated = _UNRELATED_TYPES.search(types) or any(
            _status_of(cause) in _UNRELATED_STATUSES for cause in chain
        )
        if unrelated or not _reads_as_overflow(text):
            return None
    plain = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)
    limit, used = _number(_LIMIT, plain), _number(_USED, plain)
    return Overflow(limit, used if used != limit else None)


def is_thinking_mismatch(error: BaseException) -> bool:
    """Say whether a provider refused a thinking block, so that sending none would succeed."""
    text = " ".join(map(_text_of, _causes(error))).lower()
    return "bound to a different conversation" in text or bool(
        re.search(r"invalid .?signature.? in .?thinking", text)
    )


def _reads_as_overflow(text: str) -> bool:
    if _NOT_THE_PROMPT.search(text):
        return False
    if _REPLY_LIMIT.search(text) and not _NAMES_THE_PROMPT.search(text):
        return False
    return bool(_OVERFLOW.search(text))


def _causes(error: BaseException) -> Iterator[BaseException]:
    """Walk what an error wraps, but not what happened to be handled when it was raised."""
    cause: BaseException | None = error
    for _ in range(_MAX_CAUSES):
        if cause is None:
            return
        yield cause
        cause = cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else cause.__cause__


def _text_of(error: BaseException) -> str:
    parts = [error, getattr(error, "body", None)]
    response = getattr(error, "response", None)
    # The text of a streamed response that nobody has read raises.
    if getattr(response, "is_stream_consumed", True):
        parts.append(getattr(response, "text", None))
    return " ".join(" ".join(str(part)[:_MAX_TEXT].split()) for part in parts if part)


def _status_of(error: BaseException) -> int | None:
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "status", "code"):
            if isinstance(status := getattr(holder, name, None), int):
                return status
    return None


def _number(patterns: tuple[str, ...], text: str) -> int | None:
    for pattern in patterns:
        for found in re.finditer(pattern, text, re.IGNORECASE):
            # No window is this small or this large: such a number is something else.
            if 2 < len(found[1]) < 10:
                return int(found[1])
    return None
