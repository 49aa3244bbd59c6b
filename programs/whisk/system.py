"""Records the user nuvolaris, and installs the action that signs users in."""

from pathlib import Path
from urllib.parse import urlsplit

from .hashes import hash_for
from .views import METADATA
from .web import CouchDB, Json, Server, basic

_ROOT = "/api/v1/namespaces/whisk-system"


def main(settings: Json) -> None:
    _record_user(CouchDB(**settings["couchdb"]), settings["password"], settings["env"])
    _install_login(Server(settings["controller"], basic(settings["system_key"])), settings["couchdb"])
    print("nuvolaris can sign in")


def _pairs(values: Json) -> list[Json]:
    return [{"key": key, "value": value} for key, value in values.items()]


def _record_user(couch: CouchDB, password: str, env: Json) -> None:
    path = f"/{METADATA}/nuvolaris"
    present = couch.get(path)
    fields = {
        "login": "nuvolaris",
        "email": "nuvolaris@nuvolaris.io",
        "password": hash_for(password, present.get("password", "")),
        "quota": present.get("quota", []),
        "env": _pairs(env),
    }
    couch.ensure(path, fields)


def _install_login(controller: Server, couchdb: Json) -> None:
    address = urlsplit(couchdb["url"])
    parameters = {
        "host": address.hostname,
        "port": address.port,
        "user": couchdb["user"],
        "password": couchdb["password"],
    }
    action: Json = {
        "exec": {"kind": "python:3", "code": Path(__file__).with_name("login.py").read_text()},
        "parameters": _pairs({f"couchdb_{name}": value for name, value in parameters.items()}),
        # Without `final`, a caller could name a host of its own, and be sent the administrator's password.
        "annotations": _pairs({"web-export": True, "raw-http": False, "final": True}),
    }
    if controller.call("GET", f"{_ROOT}/packages/nuv", absent=[404]) is None:
        controller.call("PUT", f"{_ROOT}/packages/nuv", {})
    present = controller.call("GET", f"{_ROOT}/actions/nuv/login", absent=[404])
    current = (
        present
        and present["exec"].get("code") == action["exec"]["code"]
        and all(pair in present[part] for part in ("parameters", "annotations") for pair in action[part])
    )
    if not current:
        controller.call("PUT", f"{_ROOT}/actions/nuv/login", action, overwrite="true")
