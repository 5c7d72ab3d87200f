"""The `pretrained` step, and the encoder that it stores."""

from pathlib import Path
from typing import Any

import transformers

from ml.engine import Config, Context, InputError
from ml.engine.base.file_names import TOKENIZER
from ml.nn.pretrained import LOADING, Pretrained, most_tokens, untrained_encoder


def take_encoder(config: Config, context: Context) -> dict[str, float]:
    source = Pretrained(context, "encoder", untrained_encoder)
    tokenizer, encoder = source.tokenizer(), source.network(transformers.AutoModel)
    if encoder.config.is_encoder_decoder:
        raise InputError(f"{source.name} is an encoder-decoder; name one of the BERT family")
    encoder.config.pad_token_id = tokenizer.pad_token_id or 0
    encoder.config.max_tokens = most_tokens(encoder, tokenizer)
    encoder.save_pretrained(context.output)
    tokenizer.backend_tokenizer.save(str(context.output / TOKENIZER))
    return {"parameters": encoder.num_parameters()}


def load_encoder(folder: Path) -> Any:
    return transformers.AutoModel.from_pretrained(folder, **LOADING)


def empty_encoder(folder: Path) -> Any:
    return transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(folder))
