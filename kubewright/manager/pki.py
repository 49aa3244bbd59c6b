"""Makes and inspects certificates."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_CLOCK_SKEW = timedelta(hours=1)


class Issued(NamedTuple):
    authority: bytes
    certificate: bytes
    key: bytes


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


def new_key() -> bytes:
    return _pem(ec.generate_private_key(ec.SECP256R1()))


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def issue(hosts: Sequence[str], lifetime: timedelta = timedelta(days=365)) -> Issued:
    """A certificate from a new CA, whose key is thrown away so that it can sign nothing else."""
    signer, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    issuer = x509.Name(
        [x509.NameAttribute(NameOID.COMMON_NAME, f"kubewright-ca-{x509.random_serial_number():x}")]
    )
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, hosts[0][:64])])
    moment = datetime.now(UTC)

    def sign(name: x509.Name, holder: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> bytes:
        public, serial = holder.public_key(), x509.random_serial_number()
        builder = x509.CertificateBuilder(
            issuer, name, public, serial, moment - _CLOCK_SKEW, moment + lifetime
        )
        for extension in (*extensions, x509.SubjectKeyIdentifier.from_public_key(public)):
            builder = builder.add_extension(
                extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            )
        return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    signs_certificates = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
    return Issued(
        sign(issuer, signer, x509.BasicConstraints(ca=True, path_length=0), signs_certificates),
        sign(
            subject,
            key,
            x509.SubjectAlternativeName(map(_general_name, hosts)),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
        ),
        _pem(key),
    )


def life_used(certificate: bytes, key: bytes, host: str) -> float:
    """The share of a certificate's life that has passed; 1 if it is of no use with this key and host."""
    try:
        parsed = x509.load_pem_x509_certificate(certificate)
        names = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        paired = serialization.load_pem_private_key(key, None).public_key() == parsed.public_key()
    except (ValueError, TypeError, x509.ExtensionNotFound):
        return 1
    if not paired or _general_name(host) not in names:
        return 1
    start, end = parsed.not_valid_before_utc, parsed.not_valid_after_utc
    return min(1, (datetime.now(UTC) - start) / (end - start))
