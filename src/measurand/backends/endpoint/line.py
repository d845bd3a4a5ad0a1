"""The line to an endpoint, which has the retries and the limits of any server's."""

from collections import Counter
from dataclasses import dataclass, field

from measurand.backends.endpoint.dialogue import Dialogue
from measurand.backends.endpoint.service import Service
from measurand.backends.protocol import Generate
from measurand.backends.served.line import BaseLine, Connection
from measurand.backends.served.wire import Call
from measurand.core.records import Message

# Sent only after a failure, to tell a broken service or file from one bad request.
GREETING = Generate((Message("user", "Hello."),), 16)


@dataclass(frozen=True, slots=True, kw_only=True)
class Step(Call):
    """The next request of a dialogue. With none, it is the first of a new greeting."""

    dialogue: Dialogue | None = None


@dataclass
class EndpointLine(BaseLine):
    """`found` counts the replies that were read, and those in which each path found something."""

    address: Service
    found: Counter[str] = field(default_factory=Counter)

    def connect(self) -> Connection:
        # On first use, since it needs the extra.
        from measurand.backends.endpoint.client import Client

        return Client(self)
