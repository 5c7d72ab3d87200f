"""`trainwright export`: a language model as a folder that transformers loads."""

import json
from pathlib import Path

import transformers
from tokenizers import Tokenizer, processors

from ml.engine import InputError
from ml.engine.base.file_names import TOKENIZER
from ml.nn.pretrained import Parts
from ml.recipes.lm.model import load_parts
from ml.recipes.lm.open_model.network import load_tuned
from ml.recipes.lm.open_model.tokens import Tokens
from ml.recipes.lm.settings import BASE, has_base
from ml.recipes.lm.vocabulary import END, FRAME, SPEAK, START

_MARKS = {START: "<|start|>", END: "<|end|>", SPEAK: "<|speak|>", FRAME: "<|frame|>"}


def export_model(folder: Path, out: Path) -> str:
    if has_base(folder):
        parts = load_tuned(folder), Tokens.read(folder / BASE).tokenizer
    else:
        parts = _as_llama(folder)
    for part in parts:
        part.save_pretrained(out)
    return "transformers' AutoModelForCausalLM loads it."


def _as_llama(folder: Path) -> Parts:
    _, own = load_parts(folder)
    if own.shape.codebooks:
        raise InputError("a model of the semantic mode cannot be exported: transformers has none")
    sizes = own.settings
    config = transformers.LlamaConfig(
        vocab_size=own.shape.tokens,
        hidden_size=sizes.width,
        intermediate_size=sizes.hidden,
        num_hidden_layers=sizes.depth,
        num_attention_heads=sizes.heads,
        num_key_value_heads=sizes.kv_heads,
        max_position_embeddings=sizes.context,
        rms_norm_eps=own.slow.norm.eps,
        rope_parameters={"rope_type": "default", "rope_theta": sizes.rope_base},
        tie_word_embeddings=True,
        bos_token_id=START,
        eos_token_id=END,
    )
    saved, shared = own.state_dict(), sizes.kv_heads * sizes.width // sizes.heads
    weights = dict.fromkeys(["model.embed_tokens", "lm_head"], saved["tokens.weight"])
    weights["model.norm"] = saved["slow.norm.weight"]
    layer = {
        "attention_norm": {"input_layernorm": sizes.width},
        "project": {
            "self_attn.q_proj": sizes.width,
            "self_attn.k_proj": shared,
            "self_attn.v_proj": shared,
        },
        "attended": {"self_attn.o_proj": sizes.width},
        "gate_norm": {"post_attention_layernorm": sizes.width},
        "widen": {"mlp.gate_proj": sizes.hidden, "mlp.up_proj": sizes.hidden},
        "narrow": {"mlp.down_proj": sizes.width},
    }
    for number in range(sizes.depth):
        for ours, rows in layer.items():
            parts = saved[f"slow.layers.{number}.{ours}.weight"].split(list(rows.values()))
            weights |= zip((f"model.layers.{number}.{name}" for name in rows), parts, strict=True)
    network = transformers.LlamaForCausalLM(config)
    network.load_state_dict({f"{name}.weight": values for name, values in weights.items()})
    network.generation_config = transformers.GenerationConfig(
        bos_token_id=START,
        eos_token_id=END,
        pad_token_id=END,
        suppress_tokens=[START, SPEAK, FRAME],
    )
    return network, _with_marks(folder / TOKENIZER)


def _with_marks(file: Path) -> "transformers.PreTrainedTokenizerFast":
    """Its ids move up, to where the network has them."""
    saved = json.loads(file.read_bytes())
    moved = {token: number + len(_MARKS) for token, number in saved["model"]["vocab"].items()}
    saved["model"]["vocab"] = {mark: number for number, mark in _MARKS.items()} | moved
    tokenizer, start = Tokenizer.from_str(json.dumps(saved)), _MARKS[START]
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{start} $A", special_tokens=[(start, START)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token=start,
        eos_token=_MARKS[END],
        pad_token=_MARKS[END],
        split_special_tokens=True,
        model_input_names=["input_ids", "attention_mask"],
    )
