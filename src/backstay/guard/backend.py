"""What the guard needs from its host, for one call."""

from typing import Protocol

from backstay.policy.model import Policy
from backstay.protocol.strict_json import Json


class BackendError(Exception):
    """No result came back. Unless a subclass says otherwise, the call may have run."""

    outcome = "unknown"


class NotSent(BackendError):
    """The call certainly did not run."""

    outcome = "not_sent"


class Rejected(BackendError):
    """The server answered with a JSON-RPC error."""

    outcome = "error"

    def __init__(self, error: Json) -> None:
        super().__init__(f"The server answered with error {error['code']}.")
        self.error = error


class PolicySource(Protocol):
    """A policy that may be replaced at any moment."""

    @property
    def name(self) -> str:
        """Tells this policy's counters from another's, and stays the same through edits."""

    @property
    def current(self) -> Policy | None: ...


class Backend(Protocol):
    async def schema(self, tool: str) -> Json | None:
        """The tool's input schema, or None if the server does not list the tool."""

    async def forward(self, arguments: Json) -> Json:
        """Send the caller's call, once, with these arguments, and return its result."""
