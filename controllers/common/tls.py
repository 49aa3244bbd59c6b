"""Checks the Secrets that TLS needs, and mounts them."""

from dataclasses import dataclass, field

from apis.common.types import ServiceTLS
from controllers.common.kinds import SECRET
from kubewright import Context, Json, Terminal, Waiting, digest

BUNDLE_KEY = "tls-ca-bundle.pem"
BUNDLE_PATH = f"/etc/pki/ca-trust/extracted/pem/{BUNDLE_KEY}"
_FOLDER = "/var/lib/config-data/tls"


@dataclass
class TLSFiles:
    """A server's view of its TLS inputs. A path is None where there is no such file."""

    hashes: dict[str, str] = field(default_factory=dict)
    volumes: list[Json] = field(default_factory=list)
    mounts: list[Json] = field(default_factory=list)
    certificate: str | None = None
    key: str | None = None
    authority: str | None = None
    """The bundle if one is named, or else the certificate Secret's ca.crt."""

    def mount(self, volume: str, secret: str, mode: int, files: dict[str, str]) -> None:
        self.volumes.append({"name": volume, "secret": {"secretName": secret, "defaultMode": mode}})
        self.mounts += [
            {"name": volume, "subPath": key, "mountPath": path, "readOnly": True}
            for key, path in files.items()
        ]


def hash_keys(secret: Json, *keys: str) -> str:
    """A hash of these keys alone, all of which the Secret must have."""
    data = secret.get("data", {})
    if lacking := [key for key in keys if key not in data]:
        raise Terminal(f"Secret {secret['metadata']['name']} lacks {', '.join(lacking)}")
    return digest([data[key] for key in keys])


async def certificate_secret(ctx: Context, name: str) -> Json:
    if (secret := await ctx.get(SECRET, name)) is None:
        raise Waiting(f"TLSInput is missing: Secret {name} does not exist")
    return secret


async def bundle_hash(ctx: Context, name: str) -> str:
    if (secret := await ctx.get(SECRET, name)) is None:
        raise Terminal(f"TLSInput is missing: CA bundle Secret {name} does not exist")
    return hash_keys(secret, BUNDLE_KEY)


async def tls_files(ctx: Context, tls: ServiceTLS, service: str) -> TLSFiles:
    """The bundle is checked whenever it is named, and mounted only when TLS is on."""
    files = TLSFiles()
    if tls.ca_bundle_secret_name:
        files.hashes["CA"] = await bundle_hash(ctx, tls.ca_bundle_secret_name)
    if not tls.secret_name:
        return files
    secret = await certificate_secret(ctx, tls.secret_name)
    files.hashes["Cert"] = hash_keys(secret, "tls.crt", "tls.key")
    files.certificate, files.key = f"{_FOLDER}/certs/{service}.crt", f"{_FOLDER}/private/{service}.key"
    paths = {"tls.crt": files.certificate, "tls.key": files.key}
    if tls.ca_bundle_secret_name:
        files.authority = BUNDLE_PATH
        files.mount("combined-ca-bundle", tls.ca_bundle_secret_name, 0o444, {BUNDLE_KEY: BUNDLE_PATH})
    elif "ca.crt" in secret["data"]:
        files.authority = paths["ca.crt"] = f"{_FOLDER}/certs/{service}-ca.crt"
    files.mount(f"{service}-tls-certs", tls.secret_name, 0o400, paths)
    return files
