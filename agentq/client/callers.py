"""For whom a client acts. The HTTP server gives each request a client that acts for its API key."""

from dataclasses import dataclass
from typing import Literal

from agentq.client.checks import who
from agentq.errors import AgentqError, NotFound

Permission = Literal["read", "monitor", "approve", "submit", "control", "admin"]

ROLES: dict[str, set[Permission]] = {
    "viewer": {"read", "monitor"},
    "approver": {"read", "monitor", "approve"},
    "submitter": {"read", "monitor", "submit", "control"},
    "admin": {"read", "monitor", "approve", "submit", "control", "admin"},
}
_ACTS: dict[Permission, str] = {
    "read": "read runs",
    "monitor": "see figures of the whole fleet",
    "approve": "approve, deny or answer what a run asks",
    "submit": "submit work",
    "control": "cancel, retry, pause or unpause runs",
    "admin": "top up, restart, delete or erase",
}


class Forbidden(AgentqError):
    """The API key's role or tenant does not allow this."""


@dataclass(frozen=True)
class Caller:
    """With no arguments, whoever has Redis's URL or the server's own token, and so may do anything."""

    name: str | None = None
    role: str = "admin"
    """Several are joined by `+`. One that a later version has added allows nothing here."""
    tenant: str | None = None

    def may(self, permission: Permission) -> bool:
        if permission == "monitor" and self.tenant is not None:
            return False
        return any(permission in ROLES.get(role, ()) for role in self.role.split("+"))

    def need(self, *any_of: Permission) -> None:
        if any(map(self.may, any_of)):
            return
        if any_of == ("monitor",) and self.tenant is not None:
            raise Forbidden(f"The key {self.name!r} may not {_ACTS['monitor']}. Use a key that has no tenant.")
        roles = " or ".join(role for role, allowed in ROLES.items() if allowed.intersection(any_of))
        raise Forbidden(
            f"The key {self.name!r} has the role {self.role}, and may not {_ACTS[any_of[0]]}. That takes {roles}."
        )

    def by(self, given: str | None) -> str | None:
        """The name for the record. A key cannot put another in the place of its own, and a stranger has none."""
        return None if self is STRANGER else self.name or who(given)

    def own(self, tenant: str | None) -> str | None:
        """The tenant to act as, where this one was named."""
        if self._is_foreign(tenant):
            raise Forbidden(f"The key {self.name!r} acts only as the tenant {self.tenant!r}. Leave `tenant` out.")
        return tenant if self.tenant is None else self.tenant

    def seen(self, tenant: str | None, what: str) -> str | None:
        """The same for something to be read, which for another tenant does not exist."""
        if self._is_foreign(tenant):
            raise NotFound(f"No such {what} is known to the key {self.name!r}, whose tenant is {self.tenant!r}.")
        return self.own(tenant)

    def _is_foreign(self, tenant: str | None) -> bool:
        return self.tenant is not None and tenant not in (None, self.tenant)


STRANGER = Caller(role="stranger")
"""Whoever has shown no key."""
