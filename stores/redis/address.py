"""Reading a Redis URL. No message quotes one, since a mistyped URL can have its password in any part."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from redis.connection import Connection, SSLConnection, UnixDomainSocketConnection, parse_url

from tempocat.errors import StoreError

TIMEOUT = 2.0
"""Seconds to wait for a connection or a reply, unless the URL says otherwise."""
BRIEF_TIMEOUT = 0.5
"""The same for a question that others can answer too, as one to a sentinel."""

Host = tuple[str, int]

_DEFAULTS = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT, "protocol": 2, "driver_info": None}
_BRIEF = {"socket_timeout": BRIEF_TIMEOUT, "socket_connect_timeout": BRIEF_TIMEOUT}
_OPTIONS = {"db", "username", "password", "socket_timeout", "socket_connect_timeout", "client_name"}
_TLS_OPTIONS = {"ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_password", "ssl_cert_reqs", "ssl_check_hostname"}
_SENTINEL_OPTIONS = {"sentinel_username", "sentinel_password"}


@dataclass(frozen=True)
class Address:
    scheme: str
    hosts: tuple[Host, ...]
    """Whom to ask first: the server, some nodes of a cluster, or sentinels. A Unix socket is its path and 0."""
    service: str | None
    """The name under which sentinels know the primary."""
    options: dict[str, Any] = field(repr=False)

    def __str__(self) -> str:
        hosts = ",".join(map(named, self.hosts))
        return f"{self.scheme}://{hosts}" + (f"/{self.service}" if self.service else "")

    def connection(
        self, host: Host, *, sentinel: bool, short_timeout: bool = False
    ) -> Connection | UnixDomainSocketConnection:
        """A connection that opens at its first use, and never sends a command twice."""
        options: dict[str, Any] = _DEFAULTS | (_BRIEF if short_timeout else {}) | self.options
        login = {option.removeprefix("sentinel_"): options.pop(option, None) for option in _SENTINEL_OPTIONS}
        if sentinel:
            options |= {**login, "db": 0}
        if self.scheme == "unix":
            return UnixDomainSocketConnection(path=host[0], **options)  # type: ignore[abstract]  # it has no host
        kind = SSLConnection if self.scheme.startswith("rediss") else Connection
        return kind(host=host[0], port=host[1], **options)

    def redact(self, text: str) -> str:
        """`text` without our passwords: a server that does not know a command quotes its arguments back."""
        for option, value in self.options.items():
            if option.endswith("password"):
                text = text.replace(value, "***")
        return text


def named(host: Host) -> str:
    name, port = host
    return f"{name}:{port}" if port else name


def parse_address(url: str) -> Address:
    try:
        return _parse(url)
    except ValueError:
        pass  # raised below, so that the cause, which may quote the URL, is not attached
    raise StoreError(
        "The store's URL is malformed. Write redis://[user:password@]host[:port][/db] or"
        " redis+sentinel://[user:password@]host[:port],.../service[/db], and percent-encode the password"
    )


def _parse(url: str) -> Address:
    if not (split := re.fullmatch(r"(\s*[^/]*//)([^/?#]*)(.*)", url, re.DOTALL)):
        raise ValueError
    parts = urlsplit(split[1] + split[3])  # without the hosts: it refuses a list that has an IPv6 address
    login, _, hosts = split[2].rstrip().rpartition("@")
    sentinel = parts.scheme.endswith("+sentinel")
    allowed = _OPTIONS | (_TLS_OPTIONS if parts.scheme.startswith("rediss") else set())
    allowed |= _SENTINEL_OPTIONS if sentinel else set()
    if not allowed.issuperset(dict(parse_qsl(parts.query, strict_parsing=True))):
        raise StoreError(f"The store's URL has an unknown option. {parts.scheme}:// takes {', '.join(sorted(allowed))}")
    options = parse_url(f"redis://{login}@?{parts.query}")
    timeouts = [value for option, value in options.items() if option.endswith("timeout")]
    if parts.fragment or not all(0 < seconds < 1e6 for seconds in timeouts):
        raise ValueError
    if parts.scheme == "unix":
        if hosts or not parts.path:
            raise StoreError("The store's URL needs the socket's full path: unix://[user:password@]/path/to/socket")
        return Address(parts.scheme, ((unquote(parts.path), 0),), None, options)

    path = re.fullmatch((r"/([^/@]+)" if sentinel else "()") + r"(?:/(\d*))?", parts.path)
    if path is None:
        raise ValueError
    service, db = path.groups()
    if db:
        options.setdefault("db", int(db))
    seeds = tuple(_host(host, 26379 if sentinel else 6379) for host in hosts.split(","))
    return Address(parts.scheme, seeds, unquote(service) or None, options)


def _host(text: str, default_port: int) -> Host:
    parts = urlsplit(f"//{text}")
    if not parts.hostname:
        raise ValueError
    return parts.hostname.encode("idna").decode(), parts.port or default_port
