"""Tiny random models and a tokenizer, built offline."""

from functools import cache

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

VOCABULARY = 320
SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 512,
    # Large weights make attention sharp, so that a wrong mask shows in the output.
    "initializer_range": 0.2,
}
TOKENS = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
MIXED = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "factor": 4.0,
    "original_max_position_embeddings": 16,
    "short_factor": [1.0] * 4,
    "long_factor": [4.0] * 4,
}
CONFIGS = {
    "llama": lambda: hf.LlamaConfig(**SHAPE, **TOKENS),
    "qwen3": lambda: hf.Qwen3Config(**SHAPE, **TOKENS),
    "gemma": lambda: hf.GemmaConfig(**SHAPE, **TOKENS),
    "gemma2": lambda: hf.Gemma2Config(
        **SHAPE, **TOKENS, **MIXED, attn_logit_softcapping=1.0, query_pre_attn_scalar=8
    ),
    "gemma3": lambda: hf.Gemma3TextConfig(**SHAPE, **TOKENS, **MIXED, query_pre_attn_scalar=8),
    "mistral": lambda: hf.MistralConfig(**SHAPE, **TOKENS, sliding_window=4),
    "mixtral": lambda: hf.MixtralConfig(**SHAPE, **TOKENS, num_local_experts=4),
    "gpt2": lambda: hf.GPT2Config(
        vocab_size=VOCABULARY, n_embd=32, n_layer=2, n_head=4, initializer_range=0.2, **TOKENS
    ),
    "longrope": lambda: hf.LlamaConfig(**SHAPE, **TOKENS, rope_parameters=dict(LONGROPE)),
    "bloom": lambda: hf.BloomConfig(
        vocab_size=VOCABULARY, hidden_size=32, n_layer=2, n_head=4, initializer_range=0.2, **TOKENS
    ),
    "mamba": lambda: hf.MambaConfig(
        vocab_size=VOCABULARY, hidden_size=16, num_hidden_layers=2, **TOKENS
    ),
    "lfm2": lambda: hf.Lfm2Config(**SHAPE, **TOKENS, layer_types=["conv", "full_attention"]),
    "qwen3_5": lambda: hf.Qwen3_5TextConfig(
        **SHAPE,
        **TOKENS,
        layer_types=["linear_attention", "full_attention"],
        linear_key_head_dim=8,
        linear_value_head_dim=8,
        linear_num_key_heads=2,
        linear_num_value_heads=4,
    ),
    "t5": lambda: hf.T5Config(
        vocab_size=VOCABULARY,
        d_model=32,
        d_kv=8,
        d_ff=64,
        num_layers=2,
        num_heads=4,
        decoder_start_token_id=0,
    ),
}
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}[{{ m.role }}]\n{{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}{{ '[assistant]\n' }}{% endif %}"
)


@torch.inference_mode(False)
def build(name, seed=0):
    torch.manual_seed(seed)
    config = CONFIGS[name]()
    kind = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
    return kind.from_config(config).eval()


model = cache(build)


def tokenizer(template=TEMPLATE, add_bos=True):
    """Byte-level BPE in which " A" to " D" are single tokens, and " 1" is two."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    corpus = ["Answer: A B C D the sunflower"] * 9 + [
        "Question: which number comes next, just before every other, when walking backwards slowly?"
    ]
    core.train_from_iterator(corpus, trainer)
    if add_bos:
        core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=template
    )


def save(folder, name="llama", seed=0, **tokenizer_options):
    build(name, seed).save_pretrained(folder)
    tokenizer(**tokenizer_options).save_pretrained(folder)
    return str(folder)
