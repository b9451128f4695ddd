"""Who may call what. Only digests of the two standing tokens are kept, and an examinee's token needs no record."""

import hmac
import json
import re
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping
from enum import StrEnum
from hashlib import sha256
from typing import NamedTuple

from tempocat.bank.stores.protocol import Store
from tempocat.engine.events import session_id
from tempocat.errors import ConfigError

_FIT = re.compile(r"[!-~]{16,512}")


class Role(StrEnum):
    DELIVERY = "delivery"
    ADMIN = "admin"
    EXAMINEE = "examinee"


class Ticket(NamedTuple):
    """What an examinee's token says. They can read it, and cannot change it."""

    person: str
    attempt: int
    extra_time: float
    untimed: bool
    begin_by: int
    """Unix seconds."""

    @property
    def session(self) -> str:
        return session_id(self.person, self.attempt)


class Keyring:
    """Recognises the tokens of one test. Keyrings made from the same digests agree, in any process."""

    def __init__(self, test: str, digests: Mapping[Role, bytes]) -> None:
        _check_different(digests)
        self._roles = {digest: role for role, digest in digests.items()}
        self._signing = hmac.digest(digests[Role.DELIVERY], test.encode(), "sha256")

    def role(self, token: str) -> Role | None:
        # The lookup's time can tell only of the digest, from which no token can be worked out.
        return self._roles.get(_digest(token)) or (Role.EXAMINEE if self.ticket(token) else None)

    def issue(self, ticket: Ticket) -> str:
        claim = _text(json.dumps(ticket, separators=(",", ":")).encode())
        return f"{claim}.{self._signature(claim)}"

    def ticket(self, token: str) -> Ticket | None:
        claim, _, signature = token.partition(".")
        if not (token.isascii() and hmac.compare_digest(signature, self._signature(claim))):
            return None
        return Ticket(*json.loads(urlsafe_b64decode(claim + "==")))

    def _signature(self, claim: str) -> str:
        return _text(hmac.digest(self._signing, claim.encode(), "sha256")[:18])


def digest_of(role: Role, token: str) -> bytes:
    """Of a token that the user chose. Raises `ConfigError` if it is too short, or would not survive in a header."""
    if not isinstance(token, str) or not _FIT.fullmatch(token):
        raise ConfigError(f"the {role} token must be 16 to 512 ASCII characters, with no spaces")
    return _digest(token)


def digests_of(tokens: Mapping[Role, str | None]) -> dict[Role, bytes]:
    """Of those that are given. Raises `ConfigError`."""
    digests = {role: digest_of(role, token) for role, token in tokens.items() if token is not None}
    _check_different(digests)
    return digests


def stored_keyring(
    store: Store, test: str, given: Mapping[Role, str | None], renew: bool = False
) -> tuple[Keyring, dict[Role, str]]:
    """A keyring of the `given` tokens and, for the rest, the store's. Also those just made, which are not kept."""
    digests, made = digests_of(given), {}
    for role in (Role.DELIVERY, Role.ADMIN):
        if role not in digests:
            token, blob = f"{role}_{secrets.token_urlsafe(24)}", f"token-{role}"
            if store.put(blob, _digest(token), replace=renew):
                made[role] = token
            digests[role] = store.get(blob) or _digest(token)
    return Keyring(test, digests), made


def _check_different(digests: Mapping[Role, bytes]) -> None:
    if len(set(digests.values())) < len(digests):
        raise ConfigError("the delivery token and the admin token must differ")


def _digest(token: str) -> bytes:
    return sha256(token.encode()).digest()


def _text(raw: bytes) -> str:
    return urlsafe_b64encode(raw).decode().rstrip("=")
