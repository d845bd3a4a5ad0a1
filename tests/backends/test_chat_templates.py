"""Every chat template that trl ships, with thinking on and off.

What is expected of each family was written from reading its template, and uses no code of ours.
"""

import re
from typing import NamedTuple

import pytest

from measurand import UsageError
from measurand.backends.local.rendering import rendered
from measurand.backends.local.template import ChatTemplate
from measurand.backends.protocol import Generate, NextToken
from measurand.core.records import Message
from tests import tiny
from tests.backends import thinkers
from tests.backends.thinkers import Scripted, encode, label_logprobs, trl_template

pytestmark = pytest.mark.slow
ENABLE = ({"enable_thinking": False}, {"enable_thinking": True})
EFFORT = ({"reasoning_effort": "none"}, {"reasoning_effort": "high"})
NO_SWITCH = (None, {})


class Family(NamedTuple):
    """`thought` is what the model writes, and `lead` what comes between that and its answer.

    `direct` opens the answer with thinking off.
    """

    names: str
    switch: tuple
    thought: str
    lead: str = ""
    direct: str = ""


FAMILIES = [
    Family("deepseek_r1_distill|deepseekv3|olmo3_think.*", NO_SWITCH, "Or B.</think>", "\n\n"),
    Family("deepseek(_r1_distill|v3)_v2", NO_SWITCH, "<think>\nOr B.\n</think>", "\n\n"),
    Family("deepseekv3_v[56]", ({"thinking": False}, {"thinking": True}), "Or B.</think>"),
    Family("deepseekv4.*|glm4_7|glm5(_[12])?|laguna_v[34]", ENABLE, "Or B.</think>"),
    Family("glm5_3.*|lfm2_2_5_v3", NO_SWITCH, "Or B.</think>"),
    Family("glm4moe", ENABLE, "\n<think>Or B.</think>", "\n"),
    Family("gemma4.*|diffusion_gemma", ENABLE, "<|channel>thought\nOr B.\n<channel|>"),
    Family("laguna(_v2)?|nemotron_3_(nano|super)", ENABLE, "Or B.\n</think>", "\n"),
    Family("nemotron_3_(ultra|5_lightning)", ENABLE, "Or B.</think>"),
    Family("qwen3(_v2)?", ENABLE, "<think>\nOr B.\n</think>", "\n\n"),
    Family("qwen3_[568].*", ENABLE, "Or B.\n</think>", "\n\n"),
    Family("qwen3_thinking_2507", NO_SWITCH, "Or B.\n</think>", "\n\n"),
    Family("mistral_medium.*", EFFORT, "[THINK]Or B.[/THINK]"),
    Family("mistral_large.*", NO_SWITCH, "[THINK]Or B.[/THINK]"),
    # Models that think and models that do not share these, so each may.
    Family("lfm2_2_5.*", NO_SWITCH, "<think>Or B.</think>"),
    Family("lfm2_v3|qwen3_instruct_2507_v2", NO_SWITCH, "<think>Or B.</think>", "\n\n"),
    Family(
        "gptoss",
        NO_SWITCH,
        "<|channel|>analysis<|message|>Or B.<|end|>",
        "<|start|>assistant<|channel|>final<|message|>",
    ),
    Family(
        "muse.*",
        NO_SWITCH,
        " to=self<|message|>Or B.<|eom|>",
        "<|start|>assistant to=user<|message|>",
    ),
    Family(
        "inkling",
        EFFORT,
        "<|content_thinking|>Or B.<|end_message|>",
        "<|message_model|><|content_text|>",
        "<|content_text|>",
    ),
]
NEVER_THINK = (
    r"cohere2?|deepseekv3_v[34]|gemma3?|lfm2(_v2)?|llama3.*|mistral(_v\d)?|olmo3_instruct.*|phi.*"
    r"|qwen2.*|qwen3_(coder.*|instruct_2507|vl)|smollm2|smolvlm.*|idefics.|llava_next"
)
NAMES = sorted(file.stem for file in thinkers.TRL.glob("*.jinja"))
CHAT = (Message("user", "Which?"),)


def prompt_tokens(arguments):
    text = thinkers.tokenizer().apply_chat_template(
        [{"role": "user", "content": "Which?"}],
        tokenize=False,
        add_generation_prompt=True,
        **arguments,
    )
    assert "Which?" in text
    return encode("<s>" + text.removeprefix("<s>"))


def first_token(model):
    budget = 99 if model.template.thinks(CHAT) else 0
    return NextToken(CHAT, ("A", "B"), ("",), thought_budget=budget)


@pytest.mark.parametrize("name", NAMES)
def test_where_the_thought_opens_and_the_first_token_is_read(name):
    source, original = trl_template(name), name.removesuffix("_training")
    family = next((each for each in FAMILIES if re.fullmatch(each.names, original)), None)
    if family is None:
        assert re.fullmatch(NEVER_THINK, original), "say what to expect of it"
        model = Scripted(source, "A", None)
        assert model.template.describe()["thinking"] is None
        assert "no switch" in ChatTemplate(source, "on").cautions()["thinking-switch"]
        assert not model.template.fingerprint_parts()
        model.ask(first_token(model))
        assert [list(job.context) for job in model.jobs] == [prompt_tokens({})]
        return

    off, on = family.switch
    script = f"{family.thought}{family.lead}A"
    model = Scripted(source, script, "on")
    assert (model.template.describe()["thinking"], model.template.cautions()) == ("on", {})
    text, first = model.ask(Generate(CHAT, 8, thought_budget=99), first_token(model))
    assert (text.reasoning, text.text, text.finish_reason) == ("Or B.", "A", "end")
    expected = prompt_tokens(on) + encode(family.thought + family.lead)
    assert first.reasoning == "Or B." and list(model.jobs[-1].context) == expected
    assert first.logprobs == pytest.approx(label_logprobs(expected), abs=1e-3)

    model = Scripted(source, script, "off")
    (first,) = model.ask(first_token(model))
    assert model.template.describe()["thinking"] == ("on" if off is None else "off")
    assert bool(model.template.cautions()) == (off is None)
    if off is not None:
        expected = prompt_tokens(off) + encode(family.direct)
    assert list(model.jobs[-1].context) == expected
    assert first.reasoning == ("Or B." if off is None else None)
    # Replies that the release cached stay in use only if they were read in the same place.
    as_released = expected == prompt_tokens({"enable_thinking": False})
    assert bool(ChatTemplate(source).fingerprint_parts()) != as_released


@pytest.mark.parametrize("name", ["gptoss", "qwen3_training", "gemma4_v10", "llama3_2"])
def test_templates_are_probed_as_transformers_renders_them(name):
    source = trl_template(name)
    turns = [{"role": role, "content": "Hm."} for role in ("system", "user", "assistant", "user")]
    theirs = tiny.tokenizer(source).apply_chat_template(
        turns, tokenize=False, add_generation_prompt=True
    )
    assert rendered(source, turns, {"bos_token": "<s>"}) == theirs


@pytest.mark.parametrize(
    ("name", "level", "shown"),
    [
        ("gptoss", "low", "Reasoning: low"),
        ("gptoss", "medium", "Reasoning: medium"),
        ("glm5_2", "high", "Reasoning Effort: High"),
        ("muse_glimmer", "low", "Reasoning strength: low"),
        ("nemotron_3_super", "low", "{reasoning effort: low}"),
        ("mistral_medium_3_5", "high", '"reasoning_effort": "high"'),
        # Ignored, refused, and unheard of.
        ("glm5_2", "low", None),
        ("qwen3_8", "high", None),
        ("qwen3", "low", None),
    ],
)
def test_an_effort_reaches_the_prompt_or_is_said_not_to(name, level, shown):
    model = Scripted(trl_template(name), "", level)
    described, prompt = model.template.describe(), model.translator.encoder.render(CHAT)
    assert (described["thinking"], described["effort"]) == ("on", level if shown else None)
    if shown:
        assert shown in prompt and not model.template.cautions()
    else:
        assert f"no effort called {level}" in model.template.cautions()["thinking-switch"]


def test_a_budget_in_the_template_is_a_switch_and_an_effort():
    source = tiny.TEMPLATE + (
        "{% if thinking_budget == 0 %}<seed:think></seed:think>"
        "{% elif thinking_budget > 0 %}{{ thinking_budget }} tokens{% endif %}"
    )
    templates = [ChatTemplate(source, level) for level in (None, "on", "low")]
    assert [each.arguments["thinking_budget"] for each in templates] == [0, -1, 1024]
    assert [each.thinks(CHAT) for each in templates] == [False, True, True]


@pytest.mark.parametrize(
    ("name", "thinking", "given", "is_on", "caution"),
    [
        ("gptoss", None, {"model_identity": "You are Ada."}, True, None),
        ("qwen3_8", "on", {"reasoning_effort": "low"}, True, None),
        ("qwen3", None, {"enable_thinking": True}, True, None),
        ("mistral_medium_3_5", None, {"reasoning_effort": "high"}, True, None),
        ("qwen3", None, {"enable_thoughts": True}, False, "changes nothing"),
        ("qwen3", "on", {"enable_thinking": False}, False, "did not hold"),
    ],
)
def test_template_arguments_win_and_are_checked(name, thinking, given, is_on, caution):
    template = ChatTemplate(trl_template(name), thinking, given)
    assert template.thinks(CHAT) == is_on and given.items() <= template.arguments.items()
    assert caution in template.cautions()["thinking-switch"] if caution else not template.cautions()


@pytest.mark.parametrize(
    ("given", "message"),
    [({"reasoning_effort": "huge"}, "Unexpected reasoning effort"), ({"tokenize": True}, "own")],
)
def test_a_bad_template_argument_is_refused(given, message):
    with pytest.raises(UsageError, match=message):
        ChatTemplate(trl_template("qwen3_8"), "on", given)
