"""A stand-in for your own system: a shop's bot, before and after a change that breaks returns."""

POLICY = {
    "send back": "You can send back anything unused within 30 days.",
    "refund": "A refund reaches your card in 5 working days.",
    "express": "Express delivery costs 15 euros.",
    "deliver": "We deliver in Ireland only.",
    "warranty": "The warranty lasts 2 years.",
}


def released(messages: list[dict[str, str]]) -> str:
    question = messages[-1]["content"].lower()
    return next((reply for cue, reply in POLICY.items() if cue in question), "Please call us.")


def changed(messages: list[dict[str, str]]) -> str:
    return released(messages).replace("30 days", "a few weeks")
