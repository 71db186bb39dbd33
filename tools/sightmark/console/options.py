"""How a console is set up."""

from dataclasses import dataclass

from sightmark_protocol.endpoints import is_loopback


@dataclass(frozen=True)
class ConsoleOptions:
    catalogue: str
    server: str  # an endpoint that asks for no key
    host: str
    port: int
    certificate: str | None = None
    key: str | None = None  # unless the certificate's file has it

    @property
    def is_secure(self) -> bool:
        return self.certificate is not None or not is_loopback(self.host)
