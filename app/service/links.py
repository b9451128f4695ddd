"""An examinee's token: its claims, signed and then encrypted, so that it needs no record and shows nothing.

Signing takes the delivery token itself, which no store holds. Checking takes only the public key, and decrypting only
the delivery token's digest. So a server that knows just those two admits examinees, and nobody who reads its store or a
backup can invite one.

`cryptography` is imported on first use, which spares 8 MB to a worker that serves no test page.
"""

import hmac
import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from tempocat.engine.live.persons import new_session_id
from tempocat.engine.session.events import Groups

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

_SIGNATURE_BYTES = 64
_PADDED_TO = 64  # bytes, so that a link's length does not tell a short id from a long one
_PADDED_WITH_GROUPS = 256  # nor one group from another


class Claims(NamedTuple):
    """What an examinee's token says: whose attempt it is, and on what conditions.

    They can neither read nor change it.
    """

    person: str
    attempt: int
    extra_time: float
    untimed: bool
    begin_by: int
    """The last moment at which the test may be begun, in Unix seconds."""
    groups: Groups = ()

    @property
    def session(self) -> str:
        return new_session_id(self.person, self.attempt)


def public_key(test: str, delivery_token: str) -> bytes:
    return _private_key(test, delivery_token).public_key().public_bytes_raw()


def sign(claims: Claims, test: str, delivery_token: str) -> bytes:
    payload = json.dumps(claims if claims.groups else claims[:-1], separators=(",", ":")).encode()
    payload += b" " * (-len(payload) % (_PADDED_WITH_GROUPS if claims.groups else _PADDED_TO))
    return _private_key(test, delivery_token).sign(payload) + payload


@lru_cache(4096)  # an examinee sends the same token with every answer
def verify(signed: bytes, key: bytes) -> Claims | None:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    signature = signed[:_SIGNATURE_BYTES]
    claims = signed[_SIGNATURE_BYTES:]
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, claims)
    except InvalidSignature:
        return None
    read = Claims(*json.loads(claims))
    return read._replace(groups=tuple((name, value) for name, value in read.groups))


def encrypt(signed: bytes, test: str, digest: bytes) -> str:
    """Turn signed claims into a token. AES-SIV (RFC 5297) needs no nonce, so the same claims give the same token."""
    return _as_text(_cipher(test, digest).encrypt(signed, None))


def decrypt(token: str, test: str, digest: bytes) -> bytes | None:
    from cryptography.exceptions import InvalidTag

    try:
        return _cipher(test, digest).decrypt(urlsafe_b64decode(token + "=="), None)
    except (InvalidTag, ValueError):
        return None


def read_format_1(token: str, test: str, digest: bytes) -> Claims | None:
    """A token that 0.1.0 issued: plain claims, and an HMAC that anyone who has the digest can make."""
    claims, _, signature = token.partition(".")
    if not token.isascii():
        return None
    key = hmac.digest(digest, test.encode(), "sha256")
    if not hmac.compare_digest(signature, _as_text(hmac.digest(key, claims.encode(), "sha256")[:18])):
        return None
    return Claims(*json.loads(urlsafe_b64decode(claims + "==")))


def _private_key(test: str, delivery_token: str) -> "Ed25519PrivateKey":
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    return Ed25519PrivateKey.from_private_bytes(_derive(f"signing {test}", delivery_token.encode()))


def _cipher(test: str, digest: bytes) -> "AESSIV":
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return AESSIV(_derive(f"encryption {test}", digest))


def _derive(purpose: str, secret: bytes) -> bytes:
    """HKDF's extract step (RFC 5869). The secret is the message: as a long key it would be cut down to its digest."""
    return hmac.digest(purpose.encode(), secret, "sha256")


def _as_text(raw: bytes) -> str:
    return urlsafe_b64encode(raw).decode().rstrip("=")
