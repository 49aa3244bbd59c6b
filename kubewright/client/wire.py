"""JSON from the API server, which accepts deeper nesting than our parser does."""

import re
from typing import Any

import orjson

MAX_DEPTH = 254
"""The deepest object that can be serialised again."""

_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')


def loads(data: bytes) -> Any:
    """Parse a reply, so that one absurdly deep object does not make its whole list unreadable.

    Such an object is cut short but left deeper than MAX_DEPTH, so it is never stored or written back.
    """
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return orjson.loads(_cut(data, 2 * MAX_DEPTH))


def _cut(data: bytes, limit: int) -> bytes:
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(data):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == limit:
                kept.append(data[start : token.start()] + b"null")
        elif token[0] in (b"]", b"}"):
            if depth == limit:
                start = token.end()
            depth -= 1
    return b"".join(kept) + data[start:]
