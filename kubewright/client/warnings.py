"""The API server's `Warning` headers: a deprecated version, a field that it dropped."""

import re
from collections import OrderedDict

import structlog

log = structlog.get_logger()
REMEMBERED = 1024
_WARNING = re.compile(r'\d{3} \S+ "((?:[^"\\]|\\.)*)"')  # a proxy may join several in one header


class ServerWarnings:
    """Logs each text once. One comes again only after `REMEMBERED` others have come in between."""

    def __init__(self) -> None:
        self._seen: OrderedDict[int, None] = OrderedDict()  # hashes, since a text can be long

    def note(self, header: str, request: str) -> None:
        for quoted in _WARNING.findall(header) or [header]:
            fingerprint = hash(quoted)
            if fingerprint in self._seen:
                self._seen.move_to_end(fingerprint)
                continue
            self._seen[fingerprint] = None
            if len(self._seen) > REMEMBERED:
                self._seen.popitem(last=False)
            log.warning("the API server warns", warning=re.sub(r"\\(.)", r"\1", quoted), request=request)
