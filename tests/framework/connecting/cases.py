"""Kubeconfigs, each with what the mocks must see of a request. `<https>` and the like stand for ports."""

import base64
import json
import sys
from dataclasses import dataclass, field

from cryptography.hazmat.primitives import serialization

from kubewright.text.yamlio import dump
from tests.framework.connecting.mocks import ALICE, BOB, INTERMEDIATE, NAME, ROOT_CA, SERVING, STRANGER, b64

CA, CA_FILE = "certificate-authority-data", "certificate-authority"
V1, BETA = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
TOKEN = {"authorization": "Bearer secret"}
FAR = f"https://{NAME}:<https>"
# It is not a loopback address to Go, so it can be proxied; without a proxy, it leads to this machine.
BY_ADDRESS = "https://0.0.0.0:<https>"
PROXY = "http://127.0.0.1:<proxy>"
TUNNELLED = TOKEN | {"proxy": f"http CONNECT {NAME}"}
PLUGIN = f"""#!{sys.executable} -IS
import os, sys
here = os.path.dirname(__file__)
with open(here + "/asked", "a") as file:
    print(os.environ["KUBERNETES_EXEC_INFO"], file=file)
with open(here + "/given", "w") as file:
    print(*sys.argv[1:], os.environ.get("FLAVOUR"), file=file)
print("Open the page to log in", file=sys.stderr)
print(open(here + "/reply").read())
sys.exit(int(os.environ.get("STATUS", 0)))
"""


@dataclass
class Case:
    files: dict
    seen: dict | None = None
    """Part of what the mocks see; None for a key that they do not see."""
    error: str = ""
    """If it must fail: a pattern for our message."""
    env: dict = field(default_factory=dict)
    context: str = ""
    kubeconfig: str = ""


def config(cluster=None, user=None, name="it"):
    usual = {"server": "https://127.0.0.1:<https>", CA: b64(ROOT_CA.certificate)}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": usual | (cluster or {})}],
        "users": [{"name": name, "user": {"token": "secret"} if user is None else user}],
    }


def case(cluster=None, user=None, seen=TOKEN, files=None, **more):
    return Case({"config": dump(config(cluster, user))} | (files or {}), seen, **more)


def saved(content, seen=TOKEN, **more):
    return Case({"config": dump(content) if isinstance(content, dict) else content}, seen, **more)


def with_more(section, *entries):
    return config() | {section: [*entries, *config()[section]]}


def merged(paths, seen=TOKEN, **files):
    texts = {name.replace("_", "/"): dump(content) if content else "" for name, content in files.items()}
    return Case(texts, seen, env={"KUBECONFIG": paths})


def no_proxy(value, proxied, server=FAR):
    env = {"HTTPS_PROXY": PROXY, "NO_PROXY": value}
    if proxied:
        return case({"server": server}, seen={"proxy": f"http CONNECT {server[8:-8]}"}, env=env)
    error = "Name or service not known" if server == FAR else ""
    return case({"server": server}, seen={"proxy": None}, env=env, error=error)


def plugin(section=None, status=None, reply=None, cluster=None, user=None, seen=TOKEN, **more):
    section = {"apiVersion": V1, "command": "./bin/login", "interactiveMode": "Never"} | (section or {})
    status = {"token": "secret"} if status is None else status
    if reply is None:
        reply = json.dumps({"apiVersion": section["apiVersion"], "kind": "ExecCredential", "status": status})
    files = {"bin/login": PLUGIN, "bin/reply": reply, "ca.pem": ROOT_CA.certificate}
    return case(cluster, {"exec": section} | (user or {}), seen, files, **more)


def pair(certificate, key):
    return {"client-certificate-data": b64(certificate), "client-key-data": b64(key)}


def key_as(identity, encryption):
    return identity.private.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    )


def jwt(claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "signature"))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


PLAIN = dump(config())
BROKEN_PEM = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
PARAMETERS = b"-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
ID_TOKEN = jwt({"exp": 4 * 10**9})
OIDC = {"id-token": ID_TOKEN, "client-id": "me", "idp-issuer-url": "https://127.0.0.1:<https>"}
OTHER = config(user={"token": "other"}, name="other")

FILES = {
    "plain": saved(PLAIN),
    "byte order mark": saved(PLAIN.encode("utf-8-sig")),
    "UTF-16": saved(PLAIN.encode("utf-16")),
    "CRLF": saved(PLAIN.replace("\n", "\r\n")),
    "JSON with tabs": saved(json.dumps(config(), indent="\t")),
    "comments and a marker": saved(f"# Zoë's\n---\n{PLAIN}...\n"),
    "two files joined with cat": saved(dump(OTHER) + PLAIN),
    "two documents": saved(dump(config(), OTHER)),
    "a second document that is no kubeconfig": saved(f"{PLAIN}---\n- a note\n"),
    "no apiVersion or kind": saved(config() | {"apiVersion": None, "kind": None}),
    "unknown keys": case({"colour": "red"}, {"token": "secret", "owner": {"a": 1}}),
    "nulls and empty values": case(
        {"proxy-url": "", "tls-server-name": None, "extensions": None, CA_FILE: ""},
        {"token": "secret", "exec": None, "as-groups": None, "tokenFile": "", "as-user-extra": {}},
    ),
    "an unused user with only a name": saved(with_more("users", {"name": "idle"})),
    "an unused cluster with only a name": saved(with_more("clusters", {"name": "idle", "cluster": None})),
    "a nameless entry": saved(with_more("users", {"user": {"token": "other"}})),
    "an empty entry": saved(with_more("contexts", None)),
    "an unused entry whose files are gone": saved(
        with_more("users", {"name": "idle", "user": {"client-key": "gone", "exec": {"command": None}}})
    ),
    "only nameless entries": saved(config(name="")),
    "a colon in the file's name": Case({"arn:aws:eks": PLAIN}, TOKEN, kubeconfig="arn:aws:eks"),
    "in the home folder": Case({".kube/config": PLAIN}, TOKEN, env={"KUBECONFIG": ""}),
    "not a kubeconfig": saved("just words", {}, error="config: not a kubeconfig"),
    "users as a mapping": saved(
        config() | {"users": {"it": {}}}, {}, error=r"config:\d+: users must be a list"
    ),
    "a token that is a number": case(user={"token": 12345}, seen={}, error=r"config:\d+: user 'it': token: "),
}
CONTEXTS = {
    "another context": Case(
        {"config": PLAIN, "more": dump(OTHER)},
        {"authorization": "Bearer other"},
        env={"KUBECONFIG": "config:more"},
        context="other",
    ),
    "a context and no current one": saved(config() | {"current-context": ""}, context="it"),
    "an unknown context": saved(PLAIN, {}, context="typo", error="no context named 'typo'; there is 'it'"),
    "the first file wins": merged("a:b", a=config(), b=config(user={"token": "other", "as": "robot"})),
    "missing, empty and repeated files": merged(":gone:empty:a::a:", empty=None, a=config()),
    "sections in files of their own": merged(
        "a:b:c", a={"current-context": "it"}, b=config() | {"users": None}, c={"users": config()["users"]}
    ),
    "paths are relative to their own file": Case(
        {
            "a": dump(config() | {"users": []}),
            "sub/b": dump(config(user={"tokenFile": "token"})),
            "sub/token": "secret",
        },
        TOKEN,
        env={"KUBECONFIG": "a:sub/b"},
    ),
}
SERVERS = {
    "a path": case(
        {"server": "https://127.0.0.1:<https>/k8s/c-1/"}, seen={"path": "/k8s/c-1/api/v1/namespaces/a"}
    ),
    "a path and a query": case(
        {"server": "https://127.0.0.1:<https>/a%20b?x=1"}, seen={"path": "/a b/api/v1/namespaces/a"}
    ),
    "no scheme": case({"server": "127.0.0.1:<http>", CA: None}, {}, {"host": "127.0.0.1"}),
    "no scheme, and an authority": case({"server": "localhost:<http>"}, {}, {"host": "localhost"}),
    "a scheme in capitals": case({"server": "HTTPS://localhost:<https>"}, seen=TOKEN | {"sni": "localhost"}),
    "a user in the URL": case(
        {"server": "https://me:p%40ss@127.0.0.1:<https>"}, seen={"authorization": f"Basic {b64(b'me:p@ss')}"}
    ),
    "plain HTTP and no such user": saved(
        config({"server": "http://127.0.0.1:<http>"}) | {"users": []}, {"host": "127.0.0.1"}
    ),
    "tls-server-name": case({"tls-server-name": NAME}, seen={"sni": NAME, "host": "127.0.0.1"}),
    "a wrong tls-server-name": case({"tls-server-name": "else.onion"}, seen={}, error="Hostname mismatch"),
}
AUTHORITIES = {
    "an intermediate CA": case({CA: b64(INTERMEDIATE.certificate)}),
    "the serving certificate": case({CA: b64(SERVING.certificate)}),
    "an accented comment": case({CA: b64("# Autorité\n".encode() + ROOT_CA.certificate)}),
    "a Latin-1 comment": case({CA: b64(b"# Autorit\xe9\n" + ROOT_CA.certificate + b"the end")}),
    "other blocks": case({CA: b64(PARAMETERS + STRANGER.key + STRANGER.certificate + ROOT_CA.certificate)}),
    "a broken certificate first": case({CA: b64(BROKEN_PEM + ROOT_CA.certificate * 2)}),
    "a cut certificate first": case({CA: b64(STRANGER.certificate[:93] + ROOT_CA.certificate)}),
    "base64 in lines": case({CA: base64.encodebytes(ROOT_CA.certificate).decode()}),
    "a file with CRLF": case(
        {CA: None, CA_FILE: "tls/ca.pem"}, files={"tls/ca.pem": ROOT_CA.certificate.replace(b"\n", b"\r\n")}
    ),
    "the system's": case({CA: None}, files={"ca.pem": ROOT_CA.certificate}, env={"SSL_CERT_FILE": "ca.pem"}),
    "insecure-skip-tls-verify": case({CA: None, "insecure-skip-tls-verify": True}),
    "somebody else's CA": case({CA: b64(STRANGER.certificate)}, seen={}, error="certificate verify failed"),
    "no CA": case({CA: None}, seen={}, error="certificate verify failed"),
    "PEM that is not base64": case({CA: ROOT_CA.certificate.decode()}, seen={}, error=f"{CA}: not base64"),
    "no certificate": case({CA: b64(b"words")}, seen={}, error="cluster 'it': .* holds no certificate"),
    "a missing file": case({CA: None, CA_FILE: "gone"}, seen={}, error=f"{CA_FILE}: .*gone: No such file"),
}
USERS = {
    "a client certificate": case(user=pair(ALICE.certificate, ALICE.key), seen={"client": "alice"}),
    "a chain, and a key after its parameters": case(
        user=pair("# é\n".encode() + BOB.certificate + INTERMEDIATE.certificate, PARAMETERS + BOB.key),
        seen={"client": "bob"},
    ),
    "one file for certificate and key, and a token": case(
        user={"client-certificate": "me.pem", "client-key": "me.pem", "token": "secret"},
        files={"me.pem": key_as(ALICE, serialization.NoEncryption()) + ALICE.certificate},
        seen=TOKEN | {"client": "alice"},
    ),
    "another's key": case(user=pair(ALICE.certificate, BOB.key), seen={}, error="user 'it': .*mismatch"),
    "no key": case(user=pair(ALICE.certificate, b""), seen={}, error="client-key: .*needs its private key"),
    "a key with a passphrase": case(
        user=pair(ALICE.certificate, key_as(ALICE, serialization.BestAvailableEncryption(b"word"))),
        seen={},
        error="client-key: it has a passphrase",
    ),
    "tokenFile": case(user={"tokenFile": "token"}, files={"token": "secret\r\n"}),
    "token and tokenFile": case(user={"token": "other", "tokenFile": "token"}, files={"token": "secret"}),
    "token and a missing tokenFile": case(user={"token": "secret", "tokenFile": "gone"}),
    "token and an empty tokenFile": case(user={"token": "secret", "tokenFile": "token"}, files={"token": ""}),
    "a missing tokenFile": case(user={"tokenFile": "gone"}, seen={}, error="tokenFile: .*gone: No such file"),
    "a password": case(
        user={"username": "zoë", "password": "a:b"},
        seen={"authorization": f"Basic {b64('zoë:a:b'.encode())}"},
    ),
    "a user name alone": case(user={"username": "me"}, seen={"authorization": f"Basic {b64(b'me:')}"}),
    "impersonation": case(
        user={
            "token": "secret",
            "as": "zoë",
            "as-uid": "7",
            "as-groups": ["a", "b"],
            "as-user-extra": {"x.io/a b:100%é!": ["c", "d"]},
        },
        seen={"impersonate-group": "a, b", "impersonate-extra-x.io%2fa%20b%3a100%25%c3%a9!": "c, d"},
    ),
    "the oidc auth-provider": case(
        user={"auth-provider": {"name": "oidc", "config": OIDC}}, seen={"authorization": f"Bearer {ID_TOKEN}"}
    ),
}
PROXIES = {
    "proxy-url": case({"server": FAR, "proxy-url": PROXY}, seen=TUNNELLED),
    "proxy-url for loopback, whatever NO_PROXY says": case(
        {"proxy-url": PROXY}, seen={"proxy": "http CONNECT 127.0.0.1"}, env={"NO_PROXY": "*"}
    ),
    "proxy-url over HTTPS_PROXY": case(
        {"server": FAR, "proxy-url": PROXY}, seen=TUNNELLED, env={"HTTPS_PROXY": "socks5://127.0.0.1:<socks>"}
    ),
    "an unknown scheme": case(
        {"proxy-url": "ftp://me:hush@127.0.0.1:<proxy>"}, seen={}, error="'it': proxy-url: "
    ),
    "HTTPS_PROXY": case({"server": FAR}, seen=TUNNELLED, env={"HTTPS_PROXY": PROXY}),
    "https_proxy with no scheme": case(
        {"server": FAR}, seen=TUNNELLED, env={"https_proxy": "me:pw@" + PROXY[7:]}
    ),
    "capitals win": case(
        {"server": FAR},
        seen=TUNNELLED,
        env={"HTTPS_PROXY": PROXY, "https_proxy": "socks5://127.0.0.1:<socks>"},
    ),
    "HTTPS_PROXY with socks5h": case(
        {"server": FAR}, seen={"proxy": f"socks5 {NAME}"}, env={"HTTPS_PROXY": "socks5h://127.0.0.1:<socks>"}
    ),
    "HTTP_PROXY and ALL_PROXY are not for HTTPS": case(
        {"server": BY_ADDRESS}, seen={"proxy": None}, env={"HTTP_PROXY": PROXY, "ALL_PROXY": PROXY}
    ),
    "HTTP_PROXY, and no token in the clear": case(
        {"server": f"http://{NAME}:<http>"},
        {"token": "secret", "as": "robot"},
        {"proxy": f"http GET {NAME}", "proxy user": "me:pw", "authorization": None},
        env={"HTTP_PROXY": "http://me:pw@127.0.0.1:<proxy>"},
    ),
    "loopback is not proxied": case(seen={"proxy": None}, env={"HTTPS_PROXY": PROXY}),
    "localhost is not proxied": case(
        {"server": "https://localhost:<https>"}, seen={"proxy": None}, env={"HTTPS_PROXY": PROXY}
    ),
}
for scheme, port, way in [
    ("http", "proxy", "CONNECT "),
    ("https", "tls_proxy", "CONNECT "),
    ("socks5", "socks", ""),
]:
    PROXIES[f"{scheme} with a password and tls-server-name"] = case(
        {
            "server": FAR,
            "proxy-url": f"{scheme}://me:p%40ss%2F@127.0.0.1:<{port}>",
            "tls-server-name": "inner.cluster.onion",
        },
        pair(ALICE.certificate, ALICE.key),
        {"proxy": f"{scheme} {way}{NAME}", "proxy user": "me:p@ss/", "sni": "inner.cluster.onion"},
    )
    PROXIES[f"{scheme} with a wrong password"] = case(
        {"server": FAR, "proxy-url": f"{scheme}://me:wrong@127.0.0.1:<{port}>"},
        seen={"path": None},
        error=f"(?i)authentication.*through the proxy {scheme}://127.0.0.1",
    )
    PROXIES[f"{scheme} to a server that is not trusted"] = case(
        {"server": FAR, "proxy-url": f"{scheme}://127.0.0.1:<{port}>", CA: b64(STRANGER.certificate)},
        seen={"path": None},
        error="certificate verify failed",
    )
for value in ["*", NAME, "cluster.onion", ".cluster.onion", "*.onion", "a.onion, CLUSTER.onion:<https> ,"]:
    PROXIES[f"NO_PROXY={value}"] = no_proxy(value, False)
for value in [f".{NAME}", "luster.onion", f"{NAME}:1", "api.*", "0.0.0.0/0", "a.onion cluster.onion", ":"]:
    PROXIES[f"NO_PROXY={value}"] = no_proxy(value, True)
for value in ["0.0.0.0", "0.0.0.0:<https>", "::1,0.1.2.3/8"]:
    PROXIES[f"NO_PROXY={value} for an address"] = no_proxy(value, False, BY_ADDRESS)
for value in ["0.0.0.0:1", "10.0.0.0/8", "::/0", "0.0.0.0/99"]:
    PROXIES[f"NO_PROXY={value} for an address"] = no_proxy(value, True, BY_ADDRESS)

EXTENSIONS = [
    {"name": "other", "extension": {"a": 1}},
    {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "prod", "tenant": None}},
]
PLUGINS = {
    "v1": plugin({"args": ["a b", "--c"], "env": [{"name": "FLAVOUR", "value": "plum"}]}),
    "v1beta1": plugin({"apiVersion": BETA, "interactiveMode": None, "args": None, "env": None}),
    "found on PATH": plugin({"command": "login", "env": [{"name": "FLAVOUR"}]}, env={"PATH": "<folder>/bin"}),
    "IfAvailable with no terminal": plugin({"interactiveMode": "IfAvailable"}),
    "Always with no terminal": plugin({"interactiveMode": "Always"}, seen={}, error="not a terminal"),
    "cluster info": plugin(
        {"provideClusterInfo": True}, cluster={CA: None, "insecure-skip-tls-verify": True}
    ),
    "cluster info with config": plugin(
        {"provideClusterInfo": True},
        cluster={
            CA: None,
            CA_FILE: "ca.pem",
            "extensions": EXTENSIONS,
            "tls-server-name": NAME,
            "proxy-url": PROXY,
            "disable-compression": True,
        },
    ),
    "a client certificate": plugin(
        status={"clientCertificateData": ALICE.certificate.decode(), "clientKeyData": ALICE.key.decode()},
        seen={"client": "alice", "authorization": None},
    ),
    "an expiry": plugin(
        status={"token": "secret", "expirationTimestamp": "2099-01-02T03:04:05.123456789+01:00"}
    ),
    "YAML output": plugin(reply=f"apiVersion: {V1}\nkind: ExecCredential\nstatus:\n  token: secret\n"),
    "a token outranks it": plugin(user={"token": "other"}, seen={"authorization": "Bearer other"}),
    "a certificate outranks it": plugin(
        user=pair(ALICE.certificate, ALICE.key), seen={"authorization": None}
    ),
    "missing": plugin(
        {"command": "no-such-login", "installHint": "Get it from the wiki."},
        seen={},
        error="no-such-login: not found\nGet it from the wiki.",
    ),
    "not executable": plugin({"command": "./bin/reply"}, seen={}, error="Permission denied"),
    "failing": plugin({"env": [{"name": "STATUS", "value": "3"}]}, seen={}, error="exited with status 3"),
    "v1alpha1": plugin({"apiVersion": f"{V1}alpha1"}, seen={}, error="user 'it': exec.apiVersion: "),
    "no output": plugin(reply="", seen={}, error="not an ExecCredential"),
    "a bare token": plugin(reply="hush", seen={}, error="not an ExecCredential"),
    "cut JSON": plugin(reply='{"status": {"token": "hush', seen={}, error="not an ExecCredential"),
    "another version": plugin(
        reply=json.dumps({"apiVersion": BETA, "kind": "ExecCredential", "status": {"token": "hush"}}),
        seen={},
        error=f"answered with {BETA}",
    ),
    "an empty status": plugin(status={}, seen={}, error="neither a token nor"),
    "half a pair": plugin(status={"clientKeyData": "hush"}, seen={}, error="needs both"),
    "a bad expiry": plugin(
        status={"token": "hush", "expirationTimestamp": "soon"}, seen={}, error="RFC 3339"
    ),
}
CASES = FILES | CONTEXTS | SERVERS | AUTHORITIES | USERS | PROXIES
CASES |= {f"exec: {name}": each for name, each in PLUGINS.items()}
