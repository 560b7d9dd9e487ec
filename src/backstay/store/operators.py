"""The part of the store's contract that keeps who may use the console and the admin API."""

from typing import Literal, Protocol

from msgspec import Struct

TOKEN_PREFIX = "bso_"

Role = Literal["viewer", "approver", "policy_manager", "admin"]


class Operator(Struct, frozen=True):
    id: str  # Never used twice, unlike a name, so a session cannot pass to a namesake.
    name: str
    role: Role
    created: float


class Operators(Protocol):
    """Of each token, only a hash is kept."""

    async def add_operator(self, operator: Operator, token: str) -> bool:
        """False if the name is taken."""

    async def operators(self) -> list[Operator]:
        """Oldest first."""

    async def remove_operator(self, name: str) -> bool:
        """False if there is none of that name."""

    async def operator_for(self, token: str) -> Operator | None:
        """The operator who has this token, or a session with it that is still open."""

    async def add_sign_in(self, token: str, operator_id: str, lifetime: float) -> None:
        """Open a session. The id need not be an operator's."""

    async def end_sign_in(self, token: str) -> bool:
        """True, for one caller only, if the session was open."""
