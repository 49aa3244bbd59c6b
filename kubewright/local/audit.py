"""The API server's own record of which custom resources were written, and of all that a plan asks for."""

from pathlib import Path

import orjson

from kubewright.model.kinds import BUILT_IN_GROUPS

PLANNER = "planner"
"""The administrator as whom tests plan. The log has their every write."""
POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    # The one stage that is left is logged before the request is handled, so a caller cannot outrun it.
    "omitStages": ["ResponseStarted", "ResponseComplete", "Panic"],
    "rules": [
        {
            "level": "Metadata",
            "users": [PLANNER],
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
        },
        {
            "level": "Metadata",
            "users": [PLANNER],
            "resources": [{"resources": ["pods/exec", "pods/portforward"]}],
        },
        {"level": "None", "resources": [{"group": group} for group in sorted(set(BUILT_IN_GROUPS.values()))]},
        {"level": "Metadata", "verbs": ["create", "patch"]},  # an apply is a patch, and may create
    ],
}


def planner_token(admin_token: str) -> str:
    return f"{admin_token}-{PLANNER}"


class AuditLog:
    """Reads the log that an API server writes under `POLICY`. It shows every writer, not just our clients."""

    def __init__(self, path: Path, *, from_the_end: bool = False) -> None:
        self._path = path
        self._read_up_to = 0
        self._last_time: set[str] = set()
        if from_the_end:
            self._new_lines()

    def recently_written(self) -> set[str]:
        """The resources, such as `caches.example.com`, that may have gained an object since the last call.

        Each is reported twice, since a request that was logged by the first call may end only after it.
        """
        targets = [orjson.loads(line).get("objectRef", {}) for line in self._new_lines()]
        earlier = self._last_time
        self._last_time = {f"{target.get('resource')}.{target.get('apiGroup')}" for target in targets}
        return earlier | self._last_time

    def requests_of_the_planner(self) -> list[str]:
        """The verb and the URL of each write, command and port-forward since the last call."""
        events = [
            event for event in map(orjson.loads, self._new_lines()) if event["user"]["username"] == PLANNER
        ]
        return [f"{event['verb']} {event['requestURI']}" for event in events]

    def _new_lines(self) -> list[bytes]:
        with self._path.open("rb") as log:
            log.seek(self._read_up_to)
            whole_lines, newline, _ = log.read().rpartition(b"\n")
        self._read_up_to += len(whole_lines) + len(newline)
        return whole_lines.splitlines()
