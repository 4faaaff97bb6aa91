import httpx
import pytest
from langchain_core.exceptions import ContextOverflowError

from langgraph_context.models.failures import Overflow, is_thinking_mismatch, overflow_of


class APIError(Exception):
    def __init__(self, message, status_code=400):
        super().__init__(message)
        self.status_code = status_code


class RateLimitError(Exception):
    pass


class ContextWindowExceededError(Exception):
    pass


@pytest.mark.parametrize(
    ("message", "limit", "used"),
    [
        (
            "The maximum context length is 32768 tokens. However, you requested 4000 output "
            "tokens and your prompt contains at least 28769 input tokens.",
            32768,
            28769,
        ),
        ("Prompt tokens (9100) exceeds context size (8192)", 8192, 9100),
        ("request (9100 tokens) exceeds the available context size (8192 tokens)", 8192, 9100),
        ("Prompt too long: 1,100,000 tokens > 1,000,000", 1_000_000, 1_100_000),
        ("prompt token count of 70100 exceeds the limit of 64000", 64000, 70100),
        ("Your request exceeded model token limit: 262144 (requested: 270000)", 262144, 270000),
        ("Current length is 9100 while limit is 8192, please reduce the messages", 8192, 9100),
        ("Requested tokens (2300) exceed context window of 2048", 2048, 2300),
        ("The input (40100 tokens) is longer than the context length (32768 tokens)", 32768, 40100),
        (
            "The decoder prompt (length 5000) is longer than the maximum model length of 4096",
            4096,
            5000,
        ),
        (
            "`inputs` tokens + `max_new_tokens` must be <= 4096. "
            "Given: 4000 `inputs` tokens and 500 `max_new_tokens`",
            4096,
            4000,
        ),
        (
            "too many tokens: total number of tokens in the prompt cannot exceed 4081 - "
            "received 5200",
            4081,
            5200,
        ),
        (
            "'max_tokens' is too large: 2048. This model's maximum context length is 8192 tokens "
            "and your request has 7000 input tokens (2048 > 8192 - 7000).",
            8192,
            7000,
        ),
        ("Input length 140000 exceeds the maximum allowed input length of 131040", 131040, 140000),
        ("prompt too long; exceeded max context length by 912 tokens", None, None),
        ("Range of input length should be [1, 30720]", 30720, None),
        ("Request body too large for this model. Max size: 8000 tokens.", 8000, None),
        ("invalid params, context window exceeds limit (2013)", None, None),
        ("Prompt exceeds max length", None, None),
        ("Context size has been exceeded.", None, None),
        ('{"code": "context_length_exceeded"}', None, None),
        ('{"type": "context_exceeded"}', None, None),
        ("输入的上下文长度超过模型限制", None, None),
    ],
)
def test_an_overflow_is_known_by_its_wording_and_gives_its_figures(message, limit, used):
    assert overflow_of(APIError(message)) == Overflow(limit, used)


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("Input tokens exceed your limit of 40000 tokens per minute; shorten the prompt", 400),
        ("The prompt has too many tokens", 429),
        ("Too many tokens per day", None),
        ("This request requires more credits, or fewer max_tokens", 402),
        (
            "max_tokens must be less than or equal to 8192, which is less than the context_window",
            400,
        ),
        ("The maximum tokens you requested exceeds the model limit of 4096", 400),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 400),
        (
            "Invalid 'messages[2].tool_calls[0].id': string too long. Expected maximum length 40",
            400,
        ),
        ("Invalid 'tools': array too long. Expected an array with maximum length 128", 400),
        ("messages.0.content.1.image.source: image exceeds 5 MB maximum", 400),
        ("Post /api/chat: context deadline exceeded", 500),
        ("The request took too long to complete", 504),
        ("Your request has been waiting too long in the queue", 503),
        ("CUDA out of memory while allocating a context length that is too large", 500),
        ("messages: text content blocks must be non-empty", 400),
        ("A maximum of 4 blocks with cache_control may be provided. Found 5.", 400),
        ("Could not parse response content as the length limit was reached", None),
        ("Recursion limit of 25 reached without hitting a stop condition", None),
        ("Overloaded", 529),
        ("", None),
    ],
)
def test_a_look_alike_is_no_overflow(message, status):
    assert overflow_of(APIError(message, status)) is None


@pytest.mark.parametrize("kind", [ContextOverflowError, ContextWindowExceededError])
def test_an_overflow_is_known_by_its_type_whatever_it_says(kind):
    assert overflow_of(kind("no")) == Overflow()


def test_a_rate_limit_is_known_by_its_type_or_its_words():
    assert overflow_of(RateLimitError("too many tokens")) is None
    assert overflow_of(ContextWindowExceededError("Rate limit: too many tokens")) is None


def test_the_cause_of_a_wrapped_error_counts_and_an_earlier_error_does_not():
    wrapper, bystander = RuntimeError("the call failed"), KeyError("name")
    wrapper.__cause__ = bystander.__context__ = APIError("prompt is too long")
    assert overflow_of(ExceptionGroup("calls", [wrapper])) == Overflow()
    assert overflow_of(bystander) is None


def test_the_body_of_a_response_is_read():
    request = httpx.Request("POST", "http://localhost/")
    response = httpx.Response(400, json={"n_ctx": 4096, "error": "input too long"}, request=request)
    error = httpx.HTTPStatusError("Bad Request", request=request, response=response)
    assert overflow_of(error) == Overflow(4096)


def test_refused_thinking_is_told_from_other_refusals():
    assert is_thinking_mismatch(APIError("This block is bound to a different conversation."))
    assert is_thinking_mismatch(APIError("Invalid `signature` in `thinking` block"))
    assert not is_thinking_mismatch(APIError("The request signature is invalid"))
