"""Makes sure that etcd's root has the wanted password. The image sets it only on an empty volume."""

import os

from .web import Json, Refused, Server


def main(settings: Json) -> None:
    url, wanted = settings["url"], settings["password"]
    if not _token(url, wanted):
        if not (token := _token(url, os.environ.get("PREVIOUS_PASSWORD", ""))):
            raise Refused("etcd accepts neither the root password nor the one before it")
        Server(url, token).call("POST", "/v3/auth/user/changepw", {"name": "root", "password": wanted})
    print("etcd's root password is in force")


def _token(url: str, password: str) -> str | None:
    reply = Server(url).call(
        "POST", "/v3/auth/authenticate", {"name": "root", "password": password}, absent=[400]
    )
    return str(reply["token"]) if reply else None
