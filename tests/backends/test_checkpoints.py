"""Image-text, quantised and oddly described checkpoints, against transformers' forward pass."""

import json
from pathlib import Path

import peft
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

import measurand
from measurand import UsageError
from measurand.backends.local import backend as backend_module
from measurand.backends.local.backend import LocalBackend
from measurand.backends.local.jobs import GenerateJob, ScoreJob
from measurand.backends.protocol import Score
from tests import tiny
from tests.backends.test_checkpoint_code import edit
from tests.backends.test_engine import check, outcomes
from tests.backends.test_local import ask
from tests.fakes import questions

TEXT = {**tiny.SHAPE, **tiny.TOKENS}
VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 16,
    "patch_size": 8,
}
QWEN_VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "depth": 1,
    "num_heads": 2,
    "out_hidden_size": 32,
    "num_position_embeddings": 4,
}
MROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
HYBRID = {"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2}
HYBRID |= {"linear_num_value_heads": 2, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
IMAGE_TEXT = {
    "mistral3": ({"model_type": "mistral"}, {**VISION, "model_type": "pixtral"}),
    "llava": ({"model_type": "llama"}, VISION),
    "gemma3": (tiny.MIXED, VISION),
    "qwen3_vl": ({"rope_parameters": MROPE}, {**QWEN_VISION, "deepstack_visual_indexes": [0]}),
    "qwen3_5": (HYBRID, QWEN_VISION),
    "paligemma": ({"model_type": "gemma"}, VISION),
}
JOBS = [
    ScoreJob(tuple(range(2, 14)), (4, 5), (6,)),
    ScoreJob((2, 3, 9), (4,)),
    GenerateJob(tuple(range(2, 12)), 3),
    GenerateJob((2, 9), 3),
]
# Like LLaVA's, it reads only lists of parts.
PARTS_TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}]\n"
    "{% for part in m.content | selectattr('type', 'equalto', 'text') %}{{ part.text }}{% endfor %}"
    "{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}"
)


def save_image_text(name, template=tiny.TEMPLATE):
    text, vision = IMAGE_TEXT[name]
    config = hf.AutoConfig.for_model(name, text_config=TEXT | text, vision_config=dict(vision))
    torch.manual_seed(0)
    model = hf.AutoModelForImageTextToText.from_config(config).eval()
    model.save_pretrained(name)
    tiny.tokenizer(template).save_pretrained(name)
    return model


def engine_of(folder):
    return LocalBackend(folder)._loaded[1]


@pytest.mark.parametrize("name", ["mistral3", "llava", "gemma3", "qwen3_vl", "qwen3_5"])
def test_an_image_text_checkpoint_gives_the_whole_models_numbers_on_text(name):
    whole = save_image_text(name)
    engine = engine_of(name)
    for job, outcome in zip(JOBS, outcomes(engine, JOBS), strict=True):
        check(whole, job, outcome)
    assert engine.plain_jobs == (len(JOBS) if name == "qwen3_5" else 0)


def test_a_model_that_would_see_the_text_it_scores_is_refused_that_alone():
    whole = save_image_text("paligemma")
    engine = engine_of("paligemma")
    with pytest.raises(UsageError, match="attend to later ones"):
        outcomes(engine, JOBS)
    jobs = [JOBS[1], ScoreJob(tuple(range(2, 14)), (4,))]
    for job, outcome in zip(jobs, outcomes(engine, jobs), strict=True):
        check(whole, job, outcome)


@pytest.mark.parametrize("name", ["llava", "qwen3_5"])
def test_an_adapter_of_the_whole_model_is_applied(name):
    config = peft.LoraConfig(target_modules=["down_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(save_image_text(name), config).eval()
    adapted.save_pretrained("adapter")
    edit("adapter/adapter_config.json", base_model_name_or_path=name)
    check(adapted, JOBS[0], *outcomes(engine_of("adapter"), JOBS[:1]))
    assert LocalBackend("adapter").checkpoint.needs_new_replies() == (name == "qwen3_5")


def test_an_adapter_whose_weights_fit_nothing_is_refused(tiny_llama):
    config = peft.LoraConfig(target_modules=["q_proj"])
    peft.get_peft_model(tiny.build("llama"), config).save_pretrained("adapter")
    edit("adapter/adapter_config.json", base_model_name_or_path=str(tiny_llama))
    file = "adapter/adapter_model.safetensors"
    save_file({k.replace("layers", "blocks"): v.clone() for k, v in load_file(file).items()}, file)
    with pytest.raises(UsageError, match="missing adapter keys"):
        engine_of("adapter")


@pytest.mark.parametrize(
    "file", ["chat_template.json", "processor_config.json", "chat_template.jinja"]
)
def test_a_processors_template_is_found_and_keeps_the_question(file):
    tiny.save("model", template=None)
    as_json = json.dumps({"chat_template": PARTS_TEMPLATE})
    Path("model", file).write_text(as_json if file.endswith("json") else PARTS_TEMPLATE)
    prompt = measurand.run(questions(), "model", dry_run=True).details["prompts"][0]
    assert prompt["text"] == f"[user]\n{prompt['messages'][0]['content']}[assistant]"


def test_a_model_in_memory_keeps_the_question_too():
    def logprobs(template):
        model = (tiny.model("llama"), tiny.tokenizer(template))
        table = measurand.run(questions(), model, readout="first-token").observations()
        return table["logprobs"].to_list()

    for_text = "[user]\n{{ messages[0].content }}[assistant]"
    assert logprobs(PARTS_TEMPLATE) == logprobs(for_text)


@pytest.mark.parametrize("kind", ["vit", "from_the_future"])
def test_an_architecture_that_cannot_load_gets_a_short_error(kind):
    edit(f"{tiny.save('model')}/config.json", model_type=kind)
    with pytest.raises(UsageError, match=kind) as error:
        engine_of("model")
    assert len(str(error.value)) < 400 and "\n" not in str(error.value)


@pytest.mark.parametrize("said", [{"text_config": {"dtype": "float16"}}, {}])
def test_the_precision_is_read_from_the_text_config_or_the_weights(said):
    model = tiny.build("llama").bfloat16()
    model.model.norm.float()
    model.save_pretrained("model")
    edit("model/config.json", dtype=None, **said)
    assert LocalBackend("model", device="cuda").dtype == ("float16" if said else "bfloat16")
    assert LocalBackend("model", device="cpu").dtype == "float32"


@pytest.mark.parametrize("best", ["cpu", "cuda", "mps"])
def test_the_device_auto_spreads_over_gpus_and_keeps_the_cache(tiny_llama, monkeypatch, best):
    monkeypatch.setattr(backend_module, "best_device", lambda: best)
    auto = LocalBackend(tiny_llama, device="auto")
    assert (auto.device, auto.split) == (best, best == "cuda")
    assert auto.fingerprint == LocalBackend(tiny_llama, device=best).fingerprint


def save_in_fp8(settings):
    """Returns the model that the stored weights and their scales stand for."""
    file = f"{tiny.save('model')}/model.safetensors"
    model, weights = tiny.build("llama"), {k: v.clone() for k, v in load_file(file).items()}
    for name in [name for name in weights if "_proj" in name]:
        weights[name] = (weights[name] * 64).to(torch.float8_e4m3fn)
        weights[f"{name}_scale_inv"] = torch.full([n // 16 for n in weights[name].shape], 1 / 64)
        model.get_parameter(name).data = weights[name].float() / 64
    save_file(weights, file)
    if settings:
        edit("model/config.json", quantization_config=settings)
    return model


def test_fp8_weights_are_restored_on_a_cpu():
    model = save_in_fp8({"quant_method": "fp8", "weight_block_size": [16, 16]})
    check(model, JOBS[0], *outcomes(engine_of("model"), JOBS[:1]))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (None, "would ignore .*weight_scale_inv"),
        ({"quant_method": "homemade"}, "does not know .* quantised with homemade"),
        ({"quant_method": "awq", "bits": 4}, "quantised with awq"),
        ({"quant_method": "gptq", "bits": 4}, "quantised with gptq"),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "quantised with bitsandbytes"),
    ],
)
def test_quantised_weights_that_cannot_be_read_are_refused(settings, cause):
    save_in_fp8(settings)
    with pytest.raises(UsageError, match=cause):
        ask("model", Score("Answer:", " A"))
