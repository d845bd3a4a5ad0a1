"""-m constant:TEXT: a model that always writes the same text."""

from collections.abc import Iterator, Sequence

from measurand.extend import Backend, Generate, Generated, Lack, Request, Settings


class Constant(Backend):
    has_chat_template = False

    def __init__(self, text: str, settings: Settings) -> None:
        self.text = text
        self.name = self.fingerprint = f"constant:{text}"

    def lacks(self, request: Request) -> Lack | None:
        return None if isinstance(request, Generate) else Lack("log probabilities")

    def answer(self, requests: Sequence[Request]) -> Iterator[list[tuple[int, Generated]]]:
        yield [(index, Generated(self.text, "end")) for index in range(len(requests))]
