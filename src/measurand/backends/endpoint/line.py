"""The line to an endpoint, which has the retries and the limits of any server's."""

from collections import Counter
from dataclasses import dataclass, field

from measurand.backends.endpoint.service import Service
from measurand.backends.served.line import BaseLine, Connection


@dataclass
class EndpointLine(BaseLine):
    """`found` counts the replies that were read, and those in which each path found something."""

    address: Service
    found: Counter[str] = field(default_factory=Counter)

    def connect(self) -> Connection:
        # On first use, since it needs the extra.
        from measurand.backends.endpoint.client import Client

        return Client(self.address, self.retries, self.found)
