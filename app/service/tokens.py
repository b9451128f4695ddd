"""The delivery and admin tokens, of which only digests are kept. `links` has the examinees' tokens."""

import asyncio
import re
import secrets
from collections.abc import Mapping, Sequence
from enum import StrEnum
from hashlib import sha256

from tempocat.engine.formats.blobs import link_key_blob, token_blob
from tempocat.engine.live.access import SharedValues
from tempocat.errors import ConfigError
from tempocat.service import links
from tempocat.service.links import Claims as Claims

_FIT = re.compile(r"[!-~]{16,512}")
_GENERATED = re.compile(r"delivery_[\w-]{32}")  # by `stored_verifier`, so a store or a backup may hold its digest


class Role(StrEnum):
    DELIVERY = "delivery"
    ADMIN = "admin"
    EXAMINEE = "examinee"


_STORED_ROLES = (Role.DELIVERY, Role.ADMIN)


class TokenVerifier:
    """Recognises the tokens of one test. Verifiers made from the same digests agree, in any process.

    Without the `delivery_token`, the key that checks examinees' tokens comes from the store, where issuing put it.
    """

    def __init__(
        self,
        test: str,
        digests: Mapping[Role, bytes],
        delivery_token: str | None = None,
        stored: Sequence[Role] = (),
    ) -> None:
        """`stored` are the roles whose digests came from the store, and may be replaced there."""
        self._test = test
        self._delivery_token = delivery_token
        self._digest_is_secret = delivery_token is not None and not _GENERATED.fullmatch(delivery_token)
        self._stored = stored
        self._store: SharedValues | None = None
        self._public_keys: dict[bytes, bytes | None] = {}
        """The keys that check examinees' tokens, by the digest of the delivery token that signs them."""
        self._adopt(digests)

    def share_through(self, store: SharedValues) -> None:
        """Name the store that holds the public key.

        Call it in the serving process, before any examinee's token is used.
        """
        self._store = store

    def role(self, token: str) -> Role | None:
        """The role of a delivery or admin token, or None if it is neither."""
        # The lookup's time can tell only of the digest, from which no token can be worked out.
        return self._roles.get(_digest(token))

    def refresh(self) -> None:
        """Follow the store's tokens, which another server may have replaced. It blocks, and raises `StoreError`."""
        if store := self._store:
            self._adopt(self._digests | {role: new for role in self._stored if (new := store.get(token_blob(role)))})

    def issue(self, claims: Claims, delivery_token: str) -> str:
        """Make an examinee's token. It may write to the store, and so block or raise `StoreError`."""
        digest = _digest(delivery_token)
        if self._store and not self._digest_is_secret and self._store.get(link_key_blob(digest)) is None:
            self._store.put(link_key_blob(digest), links.public_key(self._test, delivery_token))
        return links.encrypt(links.sign(claims, self._test, delivery_token), self._test, digest)

    async def claims(self, token: str) -> Claims | None:
        """What an examinee's token says, or None if it is not one. Raises `StoreError`."""
        digest = self._digests[Role.DELIVERY]
        if "." in token:
            return links.read_format_1(token, self._test, digest) if self._digest_is_secret else None
        if (signed := links.decrypt(token, self._test, digest)) is None:
            return None
        if not self._public_keys.get(digest):
            self._public_keys[digest] = await asyncio.to_thread(self._find_public_key, digest)
        return links.verify(signed, key) if (key := self._public_keys[digest]) else None

    def _find_public_key(self, digest: bytes) -> bytes | None:
        if self._delivery_token is not None:
            return links.public_key(self._test, self._delivery_token)
        return self._store.get(link_key_blob(digest)) if self._store else None

    def _adopt(self, digests: Mapping[Role, bytes]) -> None:
        _check_different(digests)
        self._digests = dict(digests)
        self._roles = {digest: role for role, digest in digests.items()}


def digest_of(role: Role, token: str) -> bytes:
    """The digest of a token that the user chose. Raises `ConfigError` if it is too short, or unfit for a header."""
    if not isinstance(token, str) or not _FIT.fullmatch(token):
        raise ConfigError(f"the {role} token must be 16 to 512 ASCII characters, with no spaces")
    return _digest(token)


def digests_of(tokens: Mapping[Role, str | None]) -> dict[Role, bytes]:
    """By role, the digests of the tokens that are given. Raises `ConfigError`."""
    digests = {role: digest_of(role, token) for role, token in tokens.items() if token is not None}
    _check_different(digests)
    return digests


def stored_verifier(
    store: SharedValues, test: str, given: Mapping[Role, str | None], renew: bool = False
) -> tuple[TokenVerifier, dict[Role, str]]:
    """A verifier of the `given` tokens and, for the other roles, the store's.

    Also returns any tokens that it had to make. Only their digests are stored.
    """
    digests = digests_of(given)
    made = {}
    stored = [role for role in _STORED_ROLES if role not in digests]
    for role in stored:
        token = f"{role}_{secrets.token_urlsafe(24)}"
        if store.put(token_blob(role), _digest(token), replace=renew):
            made[role] = token
        digests[role] = store.get(token_blob(role)) or _digest(token)
    return TokenVerifier(test, digests, given.get(Role.DELIVERY), stored), made


def stored_verifiers(
    stores: Mapping[str, SharedValues], given: Mapping[Role, str | None], renew: bool = False
) -> tuple[dict[str, TokenVerifier], dict[Role, str]]:
    """As `stored_verifier`, for the tests of one server, by name. A test that has no tokens yet gets the others'."""
    first = next((test for test, store in stores.items() if _has_tokens(store)), next(iter(stores)))
    verifier, made = stored_verifier(stores[first], first, given, renew)
    verifiers = {first: verifier}
    for test, store in stores.items():
        if test != first:
            for role in _STORED_ROLES:
                if given.get(role) is None and (digest := stores[first].get(token_blob(role))):
                    store.put(token_blob(role), digest, replace=renew)
            verifiers[test], _ = stored_verifier(store, test, given)
    return verifiers, made


def _has_tokens(store: SharedValues) -> bool:
    return any(store.get(token_blob(role)) for role in _STORED_ROLES)


def _check_different(digests: Mapping[Role, bytes]) -> None:
    if len(set(digests.values())) < len(digests):
        raise ConfigError("the delivery token and the admin token must differ")


def _digest(token: str) -> bytes:
    return sha256(token.encode()).digest()
