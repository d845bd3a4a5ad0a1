"""How each family of models marks a thought."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ThoughtFormat:
    """A pair of tags, or channels. With channels, an answer has a `header`, thought or no thought.

    `turn` stands between the thought and that header, whose parts a model may write apart.
    `gap` is the whitespace after the closing tag, for a template that does not show its own.
    """

    opening: str
    closing: str
    turn: str = ""
    header: tuple[str, ...] = ()
    gap: str = ""

    def is_used_by(self, template: str) -> bool:
        # What closes a channel is an ordinary end of turn in other templates.
        return self.opening in template or (not self.header and self.closing in template)


FORMATS = (
    # gpt-oss
    *(
        ThoughtFormat(
            f"<|channel|>{channel}<|message|>",
            "<|end|>",
            "<|start|>assistant",
            ("<|channel|>final", "<|message|>"),
        )
        for channel in ("analysis", "commentary")
    ),
    # Muse, Inkling and Command A
    ThoughtFormat(
        "to=self<|message|>", "<|eom|>", "<|start|>assistant", (" to=user", "<|message|>")
    ),
    ThoughtFormat(
        "<|content_thinking|>", "<|end_message|>", "<|message_model|>", ("<|content_text|>",)
    ),
    ThoughtFormat("<|START_THINKING|>", "<|END_THINKING|>", "", ("<|START_RESPONSE|>",)),
    # Gemma, Mistral, Seed, MiniMax and Kimi
    ThoughtFormat("<|channel>thought", "<channel|>"),
    ThoughtFormat("[THINK]", "[/THINK]"),
    ThoughtFormat("<seed:think>", "</seed:think>"),
    ThoughtFormat("<mm:think>", "</mm:think>"),
    ThoughtFormat("\u25c1think\u25b7", "\u25c1/think\u25b7"),
    ThoughtFormat("<think>", "</think>", gap="\n\n"),
    ThoughtFormat("<thought>", "</thought>", gap="\n\n"),
)
