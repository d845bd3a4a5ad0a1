"""The spellings are those of each family's chat template, filled with calls of our own."""

import json
import random

import pytest

from measurand.answers.tool_calls import calls_in

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
TOOLS = {
    "refund": {"type": "object", "properties": {"order": WHOLE, "note": TEXT}},
    "shop.find": {"type": "object", "properties": {"code": TEXT}},
    "opening-hours": {"type": "object", "properties": {}},
}
ARGUMENTS = '{"order": 7, "note": "12"}'
CALL = f'{{"name": "refund", "arguments": {ARGUMENTS}}}'
PYTHON = "refund(order=7, note='12')"
REFUND = ("refund", {"order": 7, "note": "12"})


def deepseek(text):
    return text.replace("|", "\uff5c").replace("~", "\u2581")


def read(text):
    return [(call.name, call.values()) for call in calls_in(text, TOOLS)[0]]


SPELLINGS = {
    "hermes": f"<tool_call>\n{CALL}\n</tool_call>",
    "hermes, stopped at the tag": f"<tool_call>\n{CALL}",
    "hermes, as a dict": f"<tool_call>{json.loads(CALL)}</tool_call>",
    "smollm2": f"<tool_call>[{CALL}]</tool_call>",
    "qwen3-coder": "<tool_call>\n<function=refund>\n<parameter=order>\n7\n</parameter>\n"
    "<parameter=note>\n12\n</parameter>\n</function>\n</tool_call>",
    "glm": "<tool_call>refund\n<arg_key>order</arg_key>\n<arg_value>7</arg_value>\n"
    "<arg_key>note</arg_key>\n<arg_value>12</arg_value>\n</tool_call>",
    "minimax": '<minimax:tool_call>\n<invoke name="refund">\n<parameter name="order">7</parameter>'
    '\n<parameter name="note">12</parameter>\n</invoke>\n</minimax:tool_call>',
    "mistral": f"[TOOL_CALLS] [{CALL}]",
    "mistral 11": f"[TOOL_CALLS]refund[CALL_ID]a1b2c3d4e[ARGS]{ARGUMENTS}",
    "mistral 13": f"[TOOL_CALLS]refund[ARGS]{ARGUMENTS}",
    "llama": CALL.replace("arguments", "parameters"),
    "llama's tag": f'<|python_tag|>{{"type": "function", {CALL[1:]}<|eom_id|>',
    "llama's function": f"<function=refund>{ARGUMENTS}</function>",
    "llama 4": f"<|python_start|>[{PYTHON}]<|python_end|>",
    "granite": f"<|tool_call|>[{CALL}]",
    "phi": f"functools[{CALL}]",
    "command": '<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "refund", "parameters": '
    f"{ARGUMENTS}}}]<|END_ACTION|>",
    "deepseek 3": deepseek(
        "<|tool~calls~begin|><|tool~call~begin|>function<|tool~sep|>refund\n```json\n"
        f"{ARGUMENTS}\n```<|tool~call~end|><|tool~calls~end|>"
    ),
    "deepseek 3.1": deepseek(f"<|tool~call~begin|>refund<|tool~sep|>{ARGUMENTS}<|tool~call~end|>"),
    "deepseek 4": deepseek(
        '<|DSML| calls>\n<|DSML| invoke name="refund">\n<|DSML| parameter name="order" '
        'string="false">7</|DSML| parameter>\n<|DSML| parameter name="note" string="true">12'
        "</|DSML| parameter>\n</|DSML| invoke>\n</|DSML| calls>"
    ),
    "olmo": f"<function_calls>{PYTHON}</function_calls>",
    "lfm": f"<|tool_call_start|>[{PYTHON}]<|tool_call_end|>",
    "kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.refund:0"
    f"<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    "harmony": "<|start|>assistant<|channel|>commentary to=functions.refund <|constrain|>json"
    f"<|message|>{ARGUMENTS}<|call|>",
    "harmony's template": "<|start|>assistant to=functions.refund<|channel|>commentary json"
    f"<|message|>{ARGUMENTS}<|call|>",
    "harmony, tokens skipped": f"commentary to=functions.refund json{ARGUMENTS}",
    "gemma": f"```tool_code\nprint(default_api.{PYTHON})\n```",
    "gemma 4": '<|tool_call>call:refund{order:7,note:<|"|>12<|"|>}<tool_call|>',
    "fenced json": f"```json\n{json.dumps(json.loads(CALL), indent=2)}\n```",
    "fenced python": f"```python\n# At once.\n{PYTHON}\n```",
    "python": f"[{PYTHON}]",
    "python, by position": "refund(7, '12')",
    "openai": json.dumps(
        {"tool_calls": [{"function": {"name": "refund", "arguments": ARGUMENTS}}]}
    ),
    "react": f"Action: refund\nAction Input: {ARGUMENTS}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_is_read_alone_beside_prose_and_never_in_a_thought(spelling):
    text = SPELLINGS[spelling]
    assert (read(text), calls_in(text, TOOLS)[1]) == ([REFUND], "")
    beside = f"<think>Hm.</think>I'll do that.\n{text}"
    assert (read(beside), calls_in(beside, TOOLS)[1]) == ([REFUND], "I'll do that.")
    assert read(f"{text}\n{text.replace('7', '8')}") == [
        REFUND,
        ("refund", REFUND[1] | {"order": 8}),
    ]
    assert read(f"<think>{text}</think>No need.") == []


def test_a_call_ends_gpt_osss_thought():
    thought = f"<|channel|>analysis<|message|>Perhaps [{PYTHON}]"
    assert read(thought) == read(f"<think>{SPELLINGS['hermes']}") == []
    assert read(f"{thought}<|end|>{SPELLINGS['harmony']}") == [REFUND]
    assert read(f"analysisRefund it.assistant{SPELLINGS['harmony, tokens skipped']}") == [REFUND]


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "refund", "arguments": {"order": 7</tool_call>',
        '<tool_call>{"name": "refund", "arguments": {"order": 7,}}</tool_call>',
        '<tool_call>{"name": "refund", "arguments": [7]}</tool_call>',
        '<tool_call>{"name": "refund", "order": 7}</tool_call>',
        '{"name": "refund", "parameters": {"order": seven}}',
        '[TOOL_CALLS]refund[ARGS]{"order": ',
        "<tool_call><function=refund><parameter=order>7</function></tool_call>",
        "[refund(order=7, order=8)]",
        "[refund(order=7]",
        "[refund(order=__import__('os').getpid())]",
        "[refund(order=9**9**9)]",
        '<tool_call>{"name": "refund", "arguments": ' + "[" * 5000 + "]" * 5000 + "}</tool_call>",
    ],
    ids=lambda text: text[:70],
)
def test_a_malformed_call_is_a_call_with_no_arguments_to_read(text):
    assert read(text) == [("refund", None)]


@pytest.mark.parametrize(
    "text",
    [
        "I could use refund(order=7) if you like.",
        "Calls go between <tool_call> and </tool_call>.",
        "I would write a `<tool_call>` tag, but no <tool_call> is needed.",
        "<tool_call>[]</tool_call>",
        "[]",
        "[1, 2]",
        '{"name": "Ada", "age": 36}',
        '{"name": "resnet", "parameters": {"layers": 50}}',
        '{"name": "refund", "amount": 12}',
        json.dumps({"name": "refund", "description": "Pay back.", "parameters": TOOLS["refund"]}),
        "The signature is:\nrefund(order, note)",
        "f(x) = 2x",
        "sqrt(16)",
        "[refund](https://example.com/refund)",
        "```python\ndef main():\n    refund(order=7)\n```",
    ],
)
def test_what_only_looks_like_a_call_is_none(text):
    assert calls_in(text, TOOLS) == ((), text)


def test_names():
    assert read('<tool_call>{"name": "cancel"}</tool_call>') == [("cancel", {})]
    assert read("[cancel(order=7)]") == [("cancel", {"order": 7})]
    assert read('{"name": "cancel_order", "parameters": {"id": 7}}') == [
        ("cancel_order", {"id": 7})
    ]
    assert read("<tool_call>give it back</tool_call>") == [("unnamed", None)]
    both = [("shop.find", {"code": "a"}), ("opening-hours", {})]
    assert read("[shop_find(code='a'), opening-hours()]") == both
    assert calls_in(PYTHON, ["refund"])[0][0].values() == REFUND[1]


def random_value(rng, depth=0):
    awkward = ["</tool_call>", "[TOOL_CALLS]", *"\"'\\{}[](),\n #é雨", "refund(", "```", "<think>"]
    makers = [
        lambda: "".join(rng.choices(awkward, k=rng.randrange(5))),
        lambda: rng.choice([True, False, None, rng.randint(-99, 99), rng.uniform(-9, 9)]),
        lambda: [random_value(rng, depth + 1) for _ in range(rng.randrange(3))],
        lambda: {f"k{n}": random_value(rng, depth + 1) for n in range(rng.randrange(3))},
    ]
    return rng.choice(makers[: 2 if depth > 2 else 4])()


def written(calls):
    objects = [json.dumps({"name": name, "arguments": values}) for name, values in calls]
    python = [f"{name}({', '.join(f'{k}={v!r}' for k, v in x.items())})" for name, x in calls]
    return [
        "\n".join(f"<tool_call>{call}</tool_call>" for call in objects),
        f"[TOOL_CALLS][{', '.join(objects)}]",
        "".join(f"[TOOL_CALLS]{name}[ARGS]{json.dumps(values)}" for name, values in calls),
        "; ".join(objects),
        f"[{', '.join(python)}]",
        "Here:\n```python\n" + "\n".join(python) + "\n```",
    ]


def test_random_calls_are_read_back_and_damage_never_raises():
    rng = random.Random(0)
    for _ in range(120):
        calls = [
            (rng.choice(list(TOOLS)), {f"a{n}": random_value(rng) for n in range(rng.randrange(3))})
            for _ in range(rng.randint(1, 3))
        ]
        for text in written(calls):
            assert read(text) == calls, text
        for text in (*written(calls), rng.choice(list(SPELLINGS.values()))):
            start, end = sorted(rng.choices(range(len(text) + 1), k=2))
            damaged = text[:start] + rng.choice(["", "\\ud83d", text[end:]]) + text[end:]
            for call in calls_in(damaged, TOOLS)[0]:
                assert call.name.encode() + call.arguments.encode()
