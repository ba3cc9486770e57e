"""Bedrock's errors in the terms of other APIs. It names an error in a header, and has one status for many causes."""

import re

from bedside.models.remote.transport import Response

_STATUS_BY_NAME = {
    "ExpiredTokenException": 401,
    "UnrecognizedClientException": 401,
    "InvalidSignatureException": 401,
    "ThrottlingException": 429,
    "ServiceQuotaExceededException": 429,
    "ModelErrorException": 502,
}
# Its words, the status that others would give, and what they would add. A code is printed for restricted cases too.
_BY_WORDS: tuple[tuple[str, int, dict[str, str]], ...] = (
    (r"did not allow prompt caching|\bcachePoint\b", 400, {"param": "cache_control"}),
    ("maximum tokens you requested exceeds", 400, {"param": "maxTokens"}),
    ("too many input tokens|too many total text bytes", 400, {"code": "context_length_exceeded"}),
    ("invalid sequence as part of ToolUse", 400, {"code": "tool_use_failed"}),
    ("too many (tokens|requests) per day", 429, {"code": "insufficient_quota"}),
    ("model identifier is invalid", 404, {"code": "model_not_found"}),
    ("on-demand throughput isn.t supported", 404, {"code": "needs_the_id_of_an_inference_profile"}),
    ("bearer token has expired", 401, {}),
)


def in_common_terms(error: Response) -> Response:
    name = error.headers.get("x-amzn-errortype", "").partition(":")[0].rpartition("#")[2]
    if not (name and isinstance(error.body, dict)):  # It is a gateway's.
        return error
    message = str(error.body.get("message") or error.body.get("Message") or "")
    body = {"type": name, "message": message.replace("doesn't support", "does not support")}
    for words, status, added in _BY_WORDS:
        if re.search(words, message, re.I):
            return Response(status, error.headers, body | added)
    return Response(_STATUS_BY_NAME.get(name, error.status), error.headers, body)
