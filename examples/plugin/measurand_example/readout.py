"""--readout whole-line: rank the options by the likelihood of their label and text together."""

from measurand.extend import Prompt, Reading, Readout, ReadoutOption, Score, Scored, Status


class WholeLine(Readout):
    name, form = "whole-line", "asked"

    def requests(self, prompt: Prompt) -> list[Score]:
        lines = zip(prompt.labels, prompt.options, strict=True)
        return [Score(prompt.context, f" {label}. {text}") for label, text in lines]

    def read(self, prompt: Prompt, replies: list[Scored]) -> Reading:
        logprobs = tuple(reply.logprob for reply in replies)
        return Reading(Status.ANSWERED, position=logprobs.index(max(logprobs)), logprobs=logprobs)


WHOLE_LINE = ReadoutOption(lambda task, settings: [WholeLine()], kinds=["choice"])
