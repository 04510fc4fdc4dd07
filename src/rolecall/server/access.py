"""Access control: the Host, Origin and API key checks, and the security headers of every response."""

import ipaddress
import re
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rolecall.archive import REPORT_STYLE_SOURCE
from rolecall.errors import UsageError
from rolecall.server.errors import ApiError

WEBSOCKET = "WEBSOCKET"
_PAGE_PATHS = ("/", "/docs")
_PUBLIC_PATHS = (*_PAGE_PATHS, "/health", "/openapi.json")
"""These and /static/ require no API key, and serve no user data."""
_TWILIO_PATH = "/v1/twilio"
"""Twilio sends no key, so this WebSocket's route verifies its signature instead."""
_KEY_SUBPROTOCOL = "openai-insecure-api-key."
_HOST_PATTERN = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")
_SECURITY_HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {REPORT_STYLE_SOURCE}; connect-src 'self';"
        " img-src data:; media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def generate_token() -> str:
    return secrets.token_hex(24)


@dataclass(frozen=True, slots=True)
class AccessPolicy:
    """A request with `api_key`, or else with `token`, is trusted: only such a request may read or change stored data.

    Without `api_key`, OpenAI's routes also accept untrusted requests, whose results depend on their audio alone.
    """

    host: str = "127.0.0.1"
    """The address to listen on."""
    api_key: str | None = None
    allowed_hosts: Sequence[str] = ()
    """Additional accepted values of the Host header, such as a proxy's name."""
    twilio_token: str | None = field(default=None, repr=False)
    """The auth token under which Twilio signs its requests. Without one, its streams are refused."""
    token: str = field(default_factory=generate_token, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.api_key is not None and not re.fullmatch(r"[!-~]+", self.api_key):
            raise UsageError("the API key must be printable ASCII without spaces")
        if self.api_key is None and (self.allowed_hosts or not _is_loopback(self.host)):
            host = self.allowed_hosts[0] if self.allowed_hosts else self.host
            raise UsageError(f"remote access through {host!r} requires an API key; set ROLECALL_API_KEY or `api_key`")

    def is_valid_key(self, key: str) -> bool:
        return secrets.compare_digest(key.encode(errors="replace"), (self.api_key or self.token).encode())

    def is_trusted(self, headers: Headers) -> bool:
        """Browsers cannot set a WebSocket's headers, so the key may also be in a subprotocol, as with OpenAI."""
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        protocols = [name.strip() for value in headers.getlist("sec-websocket-protocol") for name in value.split(",")]
        keys = [name.removeprefix(_KEY_SUBPROTOCOL) for name in protocols if name.startswith(_KEY_SUBPROTOCOL)]
        keys += [*map(unquote, keys), bearer.strip() if scheme.lower() == "bearer" else ""]
        return any(map(self.is_valid_key, keys))

    def find_violation(self, method: str, path: str, headers: Headers) -> ApiError | None:
        """Return the error with which to reject a request, or None if it is allowed. `method` may be `WEBSOCKET`."""
        host = headers.get("host", "").lower()
        if not self._is_allowed_host(host):
            return ApiError(403, f"Host {host!r} is not allowed; use the server's address", "wrong_host")
        is_navigation = method == "GET" and path in _PAGE_PATHS and headers.get("sec-fetch-mode") == "navigate"
        if _is_cross_origin(headers, host) and not is_navigation:
            return ApiError(403, "cross-origin requests are not allowed", "wrong_origin")
        if self._requires_key(method, path) and not self.is_trusted(headers):
            return self.build_key_error()
        return None

    def build_key_error(self) -> ApiError:
        subject, code = ("API key", "invalid_api_key") if self.api_key else ("server's token", "invalid_token")
        message = f"the {subject} is missing or incorrect; send it as Authorization: Bearer KEY"
        return ApiError(401, message, code, headers={"www-authenticate": "Bearer"})

    def _requires_key(self, method: str, path: str) -> bool:
        if path in _PUBLIC_PATHS or path.startswith("/static/"):
            return False
        if method == WEBSOCKET and path.removesuffix("/") == _TWILIO_PATH:
            return False
        return self.api_key is not None or not path.startswith("/v1/")

    def _is_allowed_host(self, host: str) -> bool:
        """Accept only known host names and IP literals, to prevent DNS rebinding."""
        match = _HOST_PATTERN.fullmatch(host)
        name = (match[1] or match[2]) if match else ""
        if _is_loopback(name) or name in map(str.lower, self.allowed_hosts):
            return True
        if _is_loopback(self.host):
            return False
        return _parse_address(name) is not None or name in (self.host.lower(), socket.gethostname().lower())


class AccessMiddleware:
    """Enforces an `AccessPolicy` before a body is read or a WebSocket is accepted, and sets `state.is_trusted`."""

    def __init__(self, app: ASGIApp, policy: AccessPolicy) -> None:
        self._app, self._policy = app, policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            scope["state"] = scope.get("state", {}) | {"is_trusted": self._policy.is_trusted(headers)}
            violation = self._policy.find_violation(scope.get("method", WEBSOCKET), scope["path"], headers)
            app = violation.to_response() if violation else app
        await app(scope, receive, send_with_headers)


def _is_cross_origin(headers: Headers, host: str) -> bool:
    allowed_origins = (None, f"http://{host}", f"https://{host}")
    allowed_sites = (None, "same-origin", "none")
    return headers.get("origin") not in allowed_origins or headers.get("sec-fetch-site") not in allowed_sites


def _parse_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _parse_address(name)
    return name.lower() == "localhost" if address is None else address.is_loopback
