"""Who may do what."""

import enum
import hmac
import secrets


class Role(enum.IntEnum):
    PHONE = 1  # may recognise, read what a device may, and record
    ADDING_PHONE = 2  # may also enrol new objects
    OWNER = 3


class Tokens:
    def __init__(self, owners: str) -> None:
        self._held = {Role.OWNER: owners}
        self.renew_phones()

    def renew_phones(self) -> None:
        self._held |= {role: secrets.token_urlsafe(18) for role in (Role.PHONE, Role.ADDING_PHONE)}

    def of(self, role: Role) -> str:
        return self._held[role]

    def cookie_of(self, role: Role) -> str:
        return hmac.new(self._held[role].encode(), b"cookie", "sha256").hexdigest()

    def role_of(self, given: str) -> Role | None:
        """For a token, or the cookie that it was swapped for."""
        data = given.encode(errors="replace")
        for role in Role:
            if any(
                hmac.compare_digest(data, own(role).encode()) for own in (self.of, self.cookie_of)
            ):
                return role
        return None
