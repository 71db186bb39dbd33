"""HTTPS, without which a phone's browser gives no camera."""

import datetime
import ipaddress
import ssl
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sightmark.console import addresses
from sightmark.console.options import ConsoleOptions
from sightmark_protocol import durable
from sightmark_protocol.errors import KeysError
from sightmark_protocol.keys import Keyring

_LIFE = datetime.timedelta(days=800)  # iOS takes no more than 825
_RENEWED_BEFORE = datetime.timedelta(days=30)


def files_for(options: ConsoleOptions) -> tuple[str | None, str | None]:
    """The user's certificate and key, or our own. That is kept, so a browser asks only once."""
    if not options.is_secure:
        return None, None
    path = Path(options.certificate or Keyring(Path(options.catalogue)).folder / "console.pem")
    try:
        if options.certificate is None and not _is_current(path):
            path.parent.mkdir(0o700, exist_ok=True)
            durable.replace_file(path, _self_signed(options.host))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path, options.key, password=lambda: "")
    except (OSError, ValueError) as error:
        raise KeysError(f"{path}: not a PEM certificate with its unlocked key ({error})") from None
    return str(path), options.key


def names_in(path: str | None) -> set[str]:
    extensions = x509.load_pem_x509_certificate(Path(path).read_bytes()).extensions if path else ()
    return {
        name.lower()
        for each in extensions
        if isinstance(each.value, x509.SubjectAlternativeName)
        for name in each.value.get_values_for_type(x509.DNSName)
    }


def _is_current(path: Path) -> bool:
    if not path.exists():
        return False
    end = x509.load_pem_x509_certificate(path.read_bytes()).not_valid_after_utc
    return end - datetime.datetime.now(datetime.UTC) > _RENEWED_BEFORE


def _self_signed(host: str) -> bytes:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "sightmark console")])
    names = [
        x509.IPAddress(ipaddress.ip_address(name))
        if addresses.is_address(name)
        else x509.DNSName(name)
        for name in sorted({*addresses.own_names(host), addresses.reachable(host), "127.0.0.1"})
        if name.isascii()
    ]
    made = (
        x509.CertificateBuilder(
            subject, subject, key.public_key(), x509.random_serial_number(),
            now - datetime.timedelta(days=1), now + _LIFE,
        )
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )  # fmt: skip
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return made.public_bytes(pem) + key.private_bytes(pem, form, serialization.NoEncryption())
