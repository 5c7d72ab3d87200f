"""The `pretrained` step, which copies the base, and the network that training makes of it.

A model's folder has the base's folder in it, and what was trained in `weights.safetensors`: the
adapters, or else every weight, in which case the base's own are left out.
"""

from pathlib import Path
from typing import Any

import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from ml.engine import Config, Context, InputError
from ml.engine.base.file_names import WEIGHTS
from ml.nn.pretrained import LOADING, Parts, Pretrained, byte_tokenizer
from ml.nn.saved import load_weights
from ml.recipes.lm.open_model.tokens import Tokens
from ml.recipes.lm.settings import BASE, Lora, load_tuning

_ANY_LENGTH = 1 << 20
_TEMPLATE = (
    "{% for turn in messages %}<|turn|>{{ turn.role[0] }}:{{ turn.content }}<|end|>{{ '\n' }}"
    "{% endfor %}{% if add_generation_prompt %}<|turn|>a:{% endif %}"
)


def take_base(config: Config, context: Context) -> dict[str, float]:
    source = Pretrained(context, BASE, _untrained)
    tokens = Tokens(source.tokenizer(), source.name)
    network = source.network(transformers.AutoModelForCausalLM, dtype="auto")
    kind = network.config.model_type
    if kind in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(network.config, "is_decoder", 0):
        raise InputError(f"{source.name} is an encoder, and no causal language model")
    _stop_at_ends(network, tokens)
    return source.store(network, tokens.tokenizer, context.output)


def source_tokens(context: Context) -> Tokens:
    source = Pretrained(context, BASE, _untrained)
    return Tokens(source.tokenizer(), source.name)


def load_base(folder: Path) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **LOADING)


def with_adapters(network: Any, lora: Lora) -> Any:
    import peft

    settings = peft.LoraConfig(
        r=lora.rank,
        lora_alpha=2 * lora.rank,
        target_modules=list(lora.targets) if lora.targets else "all-linear",
        fan_in_fan_out=any(isinstance(part, transformers.Conv1D) for part in network.modules()),
    )
    try:
        return peft.get_peft_model(network, settings)
    except ValueError as error:
        raise InputError(f"steps.finetune.lora does not suit this base: {error}") from None


def take_trained(network: Any, model: Path) -> None:
    weights = load_weights(model)
    own = {name for name, weight in network.named_parameters() if weight.requires_grad}
    if odd := (own - weights.keys()) or network.load_state_dict(weights, False).unexpected_keys:
        raise InputError(f"{model / WEIGHTS} does not fit its base, as {min(odd)} shows")


def load_tuned(model: Path) -> Any:
    """A plain network of transformers', with any adapters merged."""
    if lora := load_tuning(model).lora:
        network = with_adapters(load_base(model / BASE), lora)
        take_trained(network, model)
        return network.merge_and_unload().eval().requires_grad_(False)
    config = transformers.AutoConfig.from_pretrained(model / BASE, trust_remote_code=False)
    network = transformers.AutoModelForCausalLM.from_config(config, dtype=LOADING["dtype"])
    network.generation_config = transformers.GenerationConfig.from_pretrained(model / BASE)
    take_trained(network, model)
    return network.eval().requires_grad_(False)


def reach_of(network: Any) -> int:
    """The most tokens that it can see at once."""
    return getattr(network.config.get_text_config(), "max_position_embeddings", 0) or _ANY_LENGTH


def _stop_at_ends(network: Any, tokens: Tokens) -> None:
    """Wherever it is served, it then stops at the marks that training teaches it to write."""
    own = network.generation_config.eos_token_id
    ends = [tokens.tokenizer.eos_token_id, *(own if isinstance(own, list) else [own])]
    ends += [tokens.end_of_turn] if tokens.tokenizer.chat_template else []
    ends = [end for end in dict.fromkeys(ends) if end is not None]
    settings = network.generation_config
    # Some have settings for sampling without `do_sample`, which transformers refuses to save.
    if not settings.do_sample:
        settings = transformers.GenerationConfig(bos_token_id=settings.bos_token_id)
    padding = tokens.tokenizer.pad_token_id
    settings.update(eos_token_id=ends, pad_token_id=ends[0] if padding is None else padding)
    network.generation_config = settings


def _untrained() -> Parts:
    tokenizer = byte_tokenizer(
        ["<|pad|>", "<|turn|>", "<|end|>"],
        adds_space=False,
        eos_token="<|end|>",
        extra_special_tokens=["<|turn|>"],
        chat_template=_TEMPLATE,
    )
    sizes = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=256,
        initializer_range=0.2,
        eos_token_id=tokenizer.eos_token_id,
    )
    return transformers.LlamaForCausalLM(sizes), tokenizer
