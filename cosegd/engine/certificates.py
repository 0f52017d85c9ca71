"""Certificates for mutual TLS between a cluster's scheduler, workers and clients."""

import os
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from cosegd.errors import UsageError

if TYPE_CHECKING:
    from distributed import Security

FILES = ("ca.pem", "cert.pem", "key.pem")
_CLOCK_SKEW = timedelta(days=1)
_USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)


def write_certificates(folder: Path, days: int = 365) -> datetime:
    """Write an authority's certificate and one that it signed, with its key. Returns their expiry.

    Every member of the cluster uses the same one: Dask checks the authority, and no host name.
    The authority's own key is thrown away, so nothing else can ever be signed with it.
    """
    for name in FILES:
        if os.path.lexists(folder / name):
            raise UsageError(f"{folder / name} exists, and a running cluster may depend on it")
    expiry = datetime.now(UTC) + timedelta(days=days)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    written = []
    try:
        for name, content in zip(FILES, _make(expiry), strict=True):
            with open(folder / name, "xb", opener=_private) as file:
                written.append(folder / name)
                file.write(content)
    except BaseException:
        for path in written:
            path.unlink()
        raise
    return expiry


def security_from(folder: Path) -> "Security":
    """Dask's settings for any member of the cluster that has these certificates."""
    for name in FILES:
        if not (folder / name).is_file():
            raise UsageError(f"{folder / name} is missing: `cosegd certificates` makes it")
    # Contents, not paths: a long job outlives what lies in a temporary folder.
    return security_of([(folder / name).read_text("utf-8") for name in FILES])


def in_memory() -> list[str]:
    """The contents of FILES, for a cluster that lives as long as one job."""
    return [each.decode() for each in _make(datetime.now(UTC) + timedelta(days=365))]


def security_of(contents: Sequence[str]) -> "Security":
    from distributed import Security

    pem = {Path(name).stem: content for name, content in zip(FILES, contents, strict=True)}
    files = {
        f"tls_{role}_{part}": pem[part]
        for role in ("scheduler", "worker", "client")
        for part in ("cert", "key")
    }
    return Security(tls_ca_file=pem["ca"], require_encryption=True, **files)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _make(expiry: datetime) -> tuple[bytes, bytes, bytes]:
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    cluster = f"cosegd {uuid.uuid4().hex[:12]}"

    def name(role: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"{cluster} {role}")])

    def begin(role: str, own: ec.EllipticCurvePrivateKey, use: str) -> x509.CertificateBuilder:
        # Python 3.13 verifies strictly, and needs these extensions.
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(name(role))
            .issuer_name(name("authority"))
            .public_key(own.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(datetime.now(UTC) - _CLOCK_SKEW)
            .not_valid_after(expiry)
            .add_extension(x509.BasicConstraints(own is authority_key, None), critical=True)
            .add_extension(x509.KeyUsage(**{each: each == use for each in _USES}), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(own.public_key()), False)
            .add_extension(issuer, critical=False)
        )

    both_ends = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    authority = begin("authority", authority_key, "key_cert_sign")
    member = begin("member", key, "digital_signature")
    member = member.add_extension(x509.ExtendedKeyUsage(both_ends), critical=False)
    pem = serialization.Encoding.PEM
    return (
        authority.sign(authority_key, hashes.SHA256()).public_bytes(pem),
        member.sign(authority_key, hashes.SHA256()).public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )
