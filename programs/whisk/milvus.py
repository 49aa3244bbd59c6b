"""Gives Milvus its root password, and the user, role and database `nuvolaris`."""

import os
from typing import Any

from .web import Json, Refused, Server

_NAME, _ROLE = "nuvolaris", "nuvolaris_role"


class Milvus(Server):
    def __init__(self, url: str, user: str, password: str) -> None:
        super().__init__(url, f"Bearer {user}:{password}".encode().decode("latin-1"))  # sent as UTF-8

    def signs_in(self) -> bool:
        return self.call("POST", "/v2/vectordb/databases/list", {}, absent=[401]) is not None

    def ask(self, operation: str, **body: str) -> Any:
        """Milvus reports a failure with HTTP 200 and a code."""
        reply = self.call("POST", f"/v2/vectordb/{operation}", body)
        if reply["code"] not in (0, 200):
            raise Refused(f"{operation}: {reply.get('message')}")
        return reply.get("data")


def main(settings: Json) -> None:
    url, password = settings["url"], settings["user_password"]
    root = _root(url, settings["password"])
    if _NAME not in root.ask("databases/list"):
        root.ask("databases/create", dbName=_NAME)
    if _NAME not in root.ask("users/list"):
        root.ask("users/create", userName=_NAME, password=password)
    elif not Milvus(url, _NAME, password).signs_in():
        # The old password must be given, but is not checked for a super user.
        root.ask("users/update_password", userName=_NAME, password=password, newPassword=password)
    if _ROLE not in root.ask("roles/list"):
        root.ask("roles/create", roleName=_ROLE)
    for group in ("CollectionAdmin", "DatabaseAdmin"):
        root.ask(
            "roles/grant_privilege_v2", roleName=_ROLE, privilege=group, dbName=_NAME, collectionName="*"
        )
    if _ROLE not in (root.ask("users/describe", userName=_NAME) or ()):
        root.ask("users/grant_role", userName=_NAME, roleName=_ROLE)
    print("Milvus is set up")


def _root(url: str, wanted: str) -> Milvus:
    if not (root := Milvus(url, "root", wanted)).signs_in():
        previous = os.environ.get("PREVIOUS_PASSWORD", "")
        if not (before := Milvus(url, "root", previous)).signs_in():
            raise Refused("Milvus accepts neither the root password nor the one before it")
        before.ask("users/update_password", userName="root", password=previous, newPassword=wanted)
    return root
