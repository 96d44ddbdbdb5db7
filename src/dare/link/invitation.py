"""The invitation: one file by which two sites know each other.

It is a private key and a certificate signed with it, as PEM text. Both ends present that certificate in TLS 1.3 and
accept no other. The address to dial and the expiry are in the certificate, so they cannot be changed unnoticed.
"""

import ssl
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from dare.errors import DareError
from dare.live.network import Address
from dare.output import PathLike, new_file

VALID_FOR_H = 24.0
MAX_VALID_FOR_H = 24.0 * 366
OWNER_ONLY = 0o600
_MAX_BYTES = 1 << 14
_SCHEME = "dare-link://"
_VALID_SINCE = datetime(2020, 1, 1, tzinfo=UTC)
"""Long ago, so that a site whose clock is slow can still connect."""
_PREFACE = b"A DARE invitation. Whoever has this file can take either end of the link, so keep it private.\n"


@dataclass(frozen=True, kw_only=True)
class Invitation:
    path: Path
    address: Address
    """Where the patient's site dials."""
    expires: datetime
    label: str
    """Starts the name of each pass that was scanned under this invitation. It gives away nothing of the key."""
    certificate: bytes = field(repr=False)

    @classmethod
    def write(cls, path: PathLike, address: Address, valid_for_h: float = VALID_FOR_H) -> Self:
        """Make a new invitation, in place of any file at `path`."""
        if not 0 < valid_for_h <= MAX_VALID_FOR_H:
            raise DareError(f"An invitation lasts above 0 and at most {MAX_VALID_FOR_H:g} hours, not {valid_for_h:g}.")
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "DARE link")])
        dial = x509.SubjectAlternativeName([x509.UniformResourceIdentifier(f"{_SCHEME}{address}")])
        expires = datetime.now(UTC) + timedelta(hours=valid_for_h)
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), _VALID_SINCE, expires)
            .add_extension(dial, critical=False)
            .sign(key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        Path(path).unlink(missing_ok=True)  # A file that is replaced hands on its permissions.
        with new_file(path) as draft:
            draft.touch(OWNER_ONLY)
            draft.write_bytes(_PREFACE + certificate.public_bytes(pem) + secret)
        return cls.read(path)

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """Refuses a file that is no invitation or has been altered, but not one that has expired."""
        with Path(path).open("rb") as file:
            text = file.read(_MAX_BYTES)
        try:
            certificate = x509.load_pem_x509_certificate(text)
            certificate.verify_directly_issued_by(certificate)
            if serialization.load_pem_private_key(text, None).public_key() != certificate.public_key():
                raise ValueError
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            (dial,) = names.get_values_for_type(x509.UniformResourceIdentifier)
        except (
            ValueError,
            TypeError,
            InvalidSignature,
            UnsupportedAlgorithm,
            x509.ExtensionNotFound,
            x509.InvalidVersion,
        ):
            # The library's own message may quote the file.
            raise DareError(f"{path} is not a DARE invitation, or has been altered.") from None
        return cls(
            path=Path(path),
            address=Address.parse(dial.removeprefix(_SCHEME)),
            expires=certificate.not_valid_after_utc,
            label=f"link {certificate.fingerprint(hashes.SHA256())[:6].hex()}",
            certificate=certificate.public_bytes(serialization.Encoding.DER),
        )

    @property
    def expired(self) -> bool:
        return datetime.now(UTC) >= self.expires

    @property
    def expiry(self) -> str:
        """In local time, for people."""
        return f"{self.expires.astimezone():%Y-%m-%d %H:%M %Z}"

    def refuse_expired(self) -> None:
        if self.expired:
            raise DareError(f"The invitation {self.path} expired on {self.expiry}.\nAsk the sonographer for a new one.")

    def tls(self, *, server: bool) -> ssl.SSLContext:
        """Settings that trust this invitation alone, and only until it expires."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False  # The certificate names the other end, wherever that is reached.
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=self.certificate)
        context.load_cert_chain(self.path)
        if server:
            context.num_tickets = 0  # A resumed session would skip the check of the expiry.
        return context
