"""The API server's own record of which custom resources were written."""

from pathlib import Path

import orjson

from kubewright.model.kinds import BUILT_IN_GROUPS

POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    # The one stage that is left is logged before the request is handled, so a caller cannot outrun it.
    "omitStages": ["ResponseStarted", "ResponseComplete", "Panic"],
    "rules": [
        {"level": "None", "resources": [{"group": group} for group in sorted(set(BUILT_IN_GROUPS.values()))]},
        {"level": "Metadata", "verbs": ["create", "patch"]},  # an apply is a patch, and may create
    ],
}


class AuditLog:
    """Reads the log that an API server writes under `POLICY`. It shows every writer, not just our clients."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._read_up_to = 0
        self._last_time: set[str] = set()

    def recently_written(self) -> set[str]:
        """The resources, such as `caches.example.com`, that may have gained an object since the last call.

        Each is reported twice, since a request that was logged by the first call may end only after it.
        """
        with self._path.open("rb") as log:
            log.seek(self._read_up_to)
            whole_lines, newline, _ = log.read().rpartition(b"\n")
        self._read_up_to += len(whole_lines) + len(newline)
        targets = [orjson.loads(line).get("objectRef", {}) for line in whole_lines.splitlines()]
        earlier = self._last_time
        self._last_time = {f"{target.get('resource')}.{target.get('apiGroup')}" for target in targets}
        return earlier | self._last_time
