"""Tools through the chat templates that trl ships."""

import pytest

import measurand
from measurand import Item, Tool
from measurand.backends.cluster.backend import ClusterBackend
from measurand.backends.local.parts import taking_plain_text
from measurand.backends.local.template import ChatTemplate
from measurand.backends.protocol import NO_TOOLS, Failure, Generate
from measurand.core.records import Message
from measurand.core.settings import Settings
from measurand.core.tools import ToolCall
from tests import tiny
from tests.backends.thinkers import Scripted, tokenizer, trl_template
from tests.fakes import levels

SCHEMA = {"type": "object", "properties": {"part": {"type": "string", "description": "A part."}}}
STOCK = Tool("stock", "Counts what is left.", SCHEMA, result="7")
QUESTION = (Message("user", "How many?"),)
ASKED = Generate(QUESTION, 200, tools=(STOCK.offer,))
CALLS = tuple(ToolCall("stock", f'{{"part": "{part}"}}') for part in ("bell", "tyre"))
ANSWERED = (
    *QUESTION,
    Message("assistant", "", CALLS),
    Message("tool", "three"),
    Message("tool", "four"),
)
# Takes the arguments as JSON text.
WANTS_TEXT = (
    "{{ tools | tojson }}{% for m in messages %}{% if m.tool_calls %}"
    "{% for call in m.tool_calls %}{{ call.function.arguments }}{% endfor %}"
    "{% else %}{{ m.content }}{% endif %}{% endfor %}"
)


def shown(source, context=ANSWERED, tools=ASKED.tools):
    return Scripted(source, "", None).translator.encoder.shown(context, tools)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("qwen2_5", '{"name": "stock", "arguments": {"part": "tyre"}}'),
        ("qwen3_coder", "<parameter=part>\ntyre\n</parameter>"),
        ("mistral_large_4", '[TOOL_CALLS]stock[ARGS]{"part": "tyre"}'),
        # These two take one call a turn.
        ("llama3_1", '{"name": "stock", "parameters": {"part": "tyre"}}'),
        ("gptoss", '<|message|>{"part": "tyre"}<|call|>'),
    ],
)
def test_a_template_shows_the_tools_every_call_and_every_result(name, call):
    text = shown(trl_template(name))
    assert all(part in text for part in (STOCK.description, "bell", call, "three", "four"))


def test_a_template_that_wants_json_text_gets_it():
    assert shown(WANTS_TEXT).endswith('{"part": "bell"}{"part": "tyre"}threefour')


@pytest.mark.parametrize("name", ["smollm2", "gemma3", "phi4_mini", "lfm2"])
def test_a_template_that_drops_tools_or_calls_has_no_interface(name):
    template = ChatTemplate(taking_plain_text(trl_template(name)))
    assert template.lacks(ASKED) == NO_TOOLS and template.lacks(Generate(QUESTION, 1)) is None
    assert "tyre" in shown(template.source, tools=())


@pytest.mark.parametrize(
    ("name", "thought", "call"),
    [
        ("qwen3", "<think>\nHm.\n</think>\n\n", '<tool_call>{"name": "stock"}</tool_call>'),
        ("mistral_large_4", "[THINK]Hm.[/THINK]", "[TOOL_CALLS]stock<|message|>{}"),
        (
            "gptoss",
            "<|channel|>analysis<|message|>Hm.<|end|>",
            "<|start|>assistant<|channel|>commentary to=functions.stock<|message|>{}",
        ),
    ],
)
def test_a_call_keeps_its_special_tokens_and_loses_its_thought(name, thought, call):
    (reply,) = Scripted(trl_template(name), thought + call).ask(ASKED)
    assert (reply.text, reply.reasoning, reply.unfinished_thought) == (call, "Hm.", False)


def test_an_answer_still_loses_its_special_tokens():
    (reply,) = Scripted(trl_template("qwen2_5"), "Seven<|message|>", None).ask(ASKED)
    assert reply.text == "Seven"


def test_a_schema_that_breaks_the_template_fails_its_item_alone():
    source = "{{ tools and 1 / tools[0].function.parameters.properties | length }}"
    bare = Generate(QUESTION, 5, tools=(Tool("stock").offer,))
    broken, fine = Scripted(source + WANTS_TEXT, "Hm", None).ask(bare, ASKED)
    assert isinstance(broken, Failure) and "--tool-mode text" in broken.error
    assert not isinstance(fine, Failure)


@pytest.mark.slow
@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_run_takes_the_template_s_interface_if_it_has_one(is_loaded, tmp_path):
    item, read = Item("1", "How many?", answers=("7",), tools=[STOCK]), {}
    for mode, template in {"interface": WANTS_TEXT, "text": tiny.TEMPLATE}.items():
        model = (tiny.model("llama"), tiny.tokenizer(template))
        model = model if is_loaded else tiny.save(tmp_path / mode, template=template)
        result = measurand.run([item], model, max_tokens=1)
        assert result.record.manifest["setup"]["tool_mode"] == mode
        assert bool(levels(result, "tools-as-text")) == (mode == "text")
        read[mode] = result.details["work"]["tokens_computed"]
    assert min(read.values()) > len(tokenizer().encode(STOCK.offer.parameters))


def test_a_cluster_knows_its_template_s_interface_before_it_starts(tmp_path):
    settings = Settings(ray="local", device="cpu")
    for name, template, lack in [("with", WANTS_TEXT, None), ("without", tiny.TEMPLATE, NO_TOOLS)]:
        model = tiny.save(tmp_path / name, template=template)
        assert ClusterBackend(model, settings).lacks(ASKED) == lack


def test_a_conversation_computes_each_token_once_and_says_what_the_plain_path_says(tmp_path):
    model = tiny.save(tmp_path / "model")
    items = [Item("1", "why " * 40, follow_ups=["Go on.", Item("", "And?", answers=("x",))])]
    tree, plain = (measurand.run(items, model, max_tokens=3, engine=x) for x in ("tree", "plain"))
    assert tree.observations()["turns"].equals(plain.observations()["turns"])
    fast, slow = (result.details["work"]["tokens_computed"] for result in (tree, plain))
    assert fast < slow / 2
