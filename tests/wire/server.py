"""A loopback server that speaks four providers' protocols, and refuses what they refuse.

Its model thinks before every reply. It calls `look_up` while `calls_left` lasts, and then answers.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.checker import text_size
from tests.wire import rules

_UNREAD = ("signature", "thoughtSignature", "encrypted_content", "data", "url", "image_url", "type")


def size_of(value):
    """Count the text in a request, with a tokenizer a tenth denser than the library's."""
    if isinstance(value, dict):
        return sum(size_of(item) for key, item in value.items() if key not in _UNREAD)
    if isinstance(value, list):
        return sum(map(size_of, value))
    return round(text_size(value) * 1.1) if isinstance(value, str) else 0


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.window = 100_000
        self.calls_left = 0
        self.rate_limited = False
        self.accepted = []
        self.refusals = []
        self.sizes = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)

    def answer(self, path, body):
        tokens = size_of(body)
        if path.endswith("/count_tokens"):
            return 200, {"input_tokens": tokens}
        check, reply, too_long = next(_PROTOCOLS[end] for end in _PROTOCOLS if path.endswith(end))
        self.sizes.append(tokens)
        problems = list(check(body))
        if tokens > self.window:
            problems.append(too_long.format(tokens=tokens, window=self.window))
        if self.rate_limited:
            problems.append("Too many input tokens per minute. Reduce the prompt length.")
        if problems:
            self.refusals += problems
            status = 429 if self.rate_limited else 400
            error = {"type": "invalid_request_error", "code": status, "message": problems[0]}
            return status, {"type": "error", "error": error}
        self.accepted.append(body)
        calls, self.calls_left = self.calls_left > 0, max(0, self.calls_left - 1)
        return 200, reply(body, f"{len(self.accepted):06}", calls, tokens)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = self.server.answer(self.path.partition("?")[0], body)
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def _chat_completion(body, number, calls, tokens):
    message = {"role": "assistant", "content": None if calls else "Done."}
    if calls:
        function = {"name": "look_up", "arguments": json.dumps({"key": number})}
        message["tool_calls"] = [{"id": f"call_{number}", "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 1,
        "model": body["model"],
        "choices": [choice],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9},
    }


def _response(body, number, calls, tokens):
    thought = {
        "type": "reasoning",
        "id": f"rs_{number}",
        "summary": [],
        "encrypted_content": "e30=",
    }
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [text]}
    if calls:
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
        item |= {"name": "look_up", "arguments": json.dumps({"key": number})}
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "status": "completed",
        "output": [thought, item | {"status": "completed"}],
        "usage": {"input_tokens": tokens, "output_tokens": 9, "total_tokens": tokens + 9},
    }


def _message(body, number, calls, tokens):
    signature = rules.anthropic_signature(body, rules.anthropic_turns(body))
    thought = {"type": "thinking", "thinking": f"Step {number}.", "signature": signature}
    call = {
        "type": "tool_use",
        "id": f"toolu_{number}",
        "name": "look_up",
        "input": {"key": number},
    }
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [thought, call if calls else {"type": "text", "text": "Done."}],
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": 4, "cache_read_input_tokens": tokens - 4, "output_tokens": 9},
    }


def _candidates(body, number, calls, tokens):
    call = {"functionCall": {"name": "look_up", "args": {"key": number}}}
    part = (call if calls else {"text": "Done."}) | {"thoughtSignature": rules.GEMINI_SIGNATURE}
    parts = [{"text": f"Step {number}.", "thought": True}, part]
    usage = {"promptTokenCount": tokens, "candidatesTokenCount": 9, "totalTokenCount": tokens + 9}
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": usage,
    }


_PROTOCOLS = {
    "/chat/completions": (
        rules.chat_completions,
        _chat_completion,
        "This model's maximum context length is {window} tokens, and you sent {tokens}.",
    ),
    "/responses": (rules.responses, _response, "Your input exceeds the context window."),
    "/messages": (
        rules.messages,
        _message,
        "prompt is too long: {tokens} tokens > {window} maximum",
    ),
    ":generateContent": (
        rules.generate_content,
        _candidates,
        "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window}).",
    ),
}
