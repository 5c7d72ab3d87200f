"""The `pretrained` step: the one place that reads the hub or the user's folder of weights."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from ml.engine import Config, Context, InputError, SourceFiles
from ml.engine.base.file_names import TOKENIZER
from ml.recipes.text.settings import EncoderSource

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

# By default transformers would, on a GPU, fetch kernels from the hub in the middle of training.
_LOADING = {"dtype": torch.float32, "use_kernels": False}


def take_encoder(config: Config, context: Context) -> dict[str, float]:
    entry, *others = context.sources["encoder"]
    if others:
        raise InputError("sources.encoder takes one entry")
    source = entry.settings
    assert isinstance(source, EncoderSource)
    if source.untrained:
        encoder, tokenizer = _untrained()
    else:
        with TemporaryDirectory(dir=context.output) as folder:
            encoder, tokenizer = _load(source, source.hub or _copied(entry, Path(folder)))
    encoder.config.pad_token_id = tokenizer.pad_token_id or 0
    # Some families keep two positions for themselves, which only their tokenizers know.
    positions = getattr(encoder.config, "max_position_embeddings", 512)
    is_known = tokenizer.model_max_length <= positions
    encoder.config.max_tokens = tokenizer.model_max_length if is_known else positions - 2
    encoder.save_pretrained(context.output)
    tokenizer.backend_tokenizer.save(str(context.output / TOKENIZER))
    return {"parameters": encoder.num_parameters()}


def load_encoder(folder: Path) -> Any:
    return transformers.AutoModel.from_pretrained(folder, **_LOADING)


def empty_encoder(folder: Path) -> Any:
    return transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(folder))


def _load(source: EncoderSource, name: str | Path) -> tuple[Any, Any]:
    options = {"revision": source.revision, "trust_remote_code": False}
    shown = f"the encoder {source.hub or source.path}"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
        encoder, found = transformers.AutoModel.from_pretrained(
            name, output_loading_info=True, **_LOADING, **options
        )
    except MemoryError:
        raise
    except Exception as error:  # each library below has its own kinds
        raise InputError(f"{shown} cannot be loaded: {str(error).splitlines()[0]}") from None
    if missing := sorted(key for key in found["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(f"{shown} lacks {len(missing):,} of its weights, such as {missing[0]}")
    if encoder.config.is_encoder_decoder:
        raise InputError(f"{shown} is an encoder-decoder; name one of the BERT family")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{shown} has no tokenizer files")
    return encoder, tokenizer


def _copied(entry: SourceFiles, folder: Path) -> Path:
    for name in (name for name in entry.hashes if "/" not in name):
        with entry.open(name) as file, (folder / name).open("wb") as copy:
            shutil.copyfileobj(file, copy)
    return folder


def _untrained() -> tuple[Any, Any]:
    alphabet = ["[PAD]", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    by_byte = Tokenizer(models.BPE({token: n for n, token in enumerate(alphabet)}, []))
    by_byte.pre_tokenizer = pre_tokenizers.ByteLevel()
    sizes = transformers.BertConfig(
        vocab_size=len(alphabet),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=130,
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        encoder = transformers.BertModel(sizes)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=by_byte, pad_token="[PAD]")
    return encoder, tokenizer
