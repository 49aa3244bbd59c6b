"""The web action `nuv/login`: a user's name and password in, that user's settings out.

OpenWhisk runs this file by itself, in its Python runtime, which has bcrypt.
"""

import base64
import json
import urllib.request
from typing import Any

import bcrypt

Json = dict[str, Any]
_NO_USER = b"$2b$10$" + b"." * 53
"""Checked for an unknown user, so that the time taken does not tell who exists."""


def main(args: Json) -> Json:
    login, password = args.get("login"), args.get("password")
    if not (login and password and isinstance(login, str) and isinstance(password, str)):
        return _reply(400, {"error": "login and password are required"})
    user = _find(args, login)
    stored = user["password"].encode() if user else _NO_USER
    if not (bcrypt.checkpw(password.encode(errors="replace")[:72], stored) and user):
        return _reply(400, {"error": "wrong login or password"})
    settings = {each["key"]: each["value"] for each in user.get("userenv", ())}
    own = set(settings)
    for each in user.get("env", ()):
        settings[("SYSTEM_" if each["key"] in own else "") + each["key"]] = each["value"]
    return _reply(200, settings)


def _reply(status: int, body: Json) -> Json:
    return {"statusCode": status, "body": body}


def _find(args: Json, login: str) -> Json | None:
    admin = base64.b64encode(f"{args['couchdb_user']}:{args['couchdb_password']}".encode()).decode()
    request = urllib.request.Request(
        f"http://{args['couchdb_host']}:{args['couchdb_port']}/nuvolaris_users_metadata/_find",
        json.dumps({"selector": {"login": {"$eq": login}}, "limit": 1}).encode(),
        {"Authorization": f"Basic {admin}", "Content-Type": "application/json"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=20) as reply:
        return next(iter(json.load(reply)["docs"]), None)
