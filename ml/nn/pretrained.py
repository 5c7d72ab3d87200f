"""The one place that reads the hub, or a user's folder of weights. No code of theirs is run."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from huggingface_hub import errors, hf_hub_download
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from ml.engine import Context, InputError, SourceFiles
from ml.nn.pretrained_source import ORIGIN, PretrainedSource

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

# By default transformers would, on a GPU, fetch kernels from the hub in the middle of training.
LOADING = {"dtype": torch.float32, "use_kernels": False, "trust_remote_code": False}
_SIGN_IN = "set HF_TOKEN, or run `hf auth login`"
_HUB_FAULTS: dict[type[Exception], str] = {
    errors.GatedRepoError: f"is gated: accept its terms on its page on the hub, and {_SIGN_IN}",
    errors.RepositoryNotFoundError: f"is not on the hub. Check its name; if private, {_SIGN_IN}",
    errors.RevisionNotFoundError: "has no such `revision` on the hub",
    errors.RemoteEntryNotFoundError: "has no config.json, so it is no model for transformers",
    errors.HFValidationError: "is no name like owner/model; a folder goes under `path`",
}

Parts = tuple[Any, Any]
"""A network and its tokenizer."""


class Pretrained:
    """A source's model. One from the hub is read at a single commit."""

    def __init__(self, context: Context, source: str, untrained: Callable[[], Parts]) -> None:
        self._entry, *others = context.sources[source]
        if others:
            raise InputError(f"sources.{source} takes one entry")
        settings = self._entry.settings
        assert isinstance(settings, PretrainedSource)
        self._hub, self._untrained = settings.hub, untrained if settings.untrained else None
        self.name = f"the {source.replace('_', ' ')} {settings.hub or settings.path or 'untrained'}"
        self._commit = self._commit_of(settings.hub, settings.revision) if settings.hub else None
        if self._commit and self._commit != settings.revision:
            context.log(f"{self.name} is at revision {self._commit}")

    def tokenizer(self) -> Any:
        if self._untrained:
            return self._untrained()[1]
        with self._opened() as place:
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                place, revision=self._commit, trust_remote_code=False
            )
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"{self.name} has no tokenizer files")
        return tokenizer

    def network(self, kind: Any, dtype: Any = torch.float32) -> Any:
        if self._untrained:
            with torch.random.fork_rng([]):
                torch.manual_seed(0)
                return self._untrained()[0].eval()
        with self._opened() as place:
            network, found = kind.from_pretrained(
                place, revision=self._commit, output_loading_info=True, **LOADING | {"dtype": dtype}
            )
        if missing := sorted(key for key in found["missing_keys"] if not key.startswith("pooler.")):
            raise InputError(
                f"{self.name} lacks {len(missing):,} of its weights, such as {missing[0]}"
            )
        return network

    def store(self, network: Any, tokenizer: Any, folder: Path) -> dict[str, float]:
        """With a note of where they came from. Returns the step's metrics."""
        network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        files = hashlib.sha256(json.dumps(self._entry.hashes).encode()).hexdigest()
        (folder / ORIGIN).write_text(f"{self._hub}@{self._commit}" if self._hub else files, "utf-8")
        return {"parameters": network.num_parameters()}

    def _commit_of(self, name: str, revision: str | None) -> str:
        try:
            return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
        except Exception as error:  # each library below has its own kinds
            known = (text for kind, text in _HUB_FAULTS.items() if isinstance(error, kind))
            other = (
                f"cannot be fetched from the hub ({_first_line(error.__cause__ or error)}). "
                "Check the network and its name, or give a copy of it with `path`"
            )
            raise InputError(f"{self.name} {next(known, other)}") from None

    @contextmanager
    def _opened(self) -> Iterator[str]:
        with TemporaryDirectory() as folder:
            _link(self._entry, Path(folder))
            try:
                yield self._hub or folder
            except (MemoryError, ModuleNotFoundError):
                raise
            except Exception as error:
                cause = _first_line(error).replace(folder, str(self._entry.root))
                if "trust_remote_code" in str(error):
                    cause = "it needs code of its own, which is never run"
                raise InputError(f"{self.name} cannot be loaded: {cause}") from None


def byte_tokenizer(special: Sequence[str], adds_space: bool, **settings: Any) -> Any:
    """For an untrained model. The first of `special` pads."""
    alphabet = [*special, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    by_byte = Tokenizer(models.BPE({token: n for n, token in enumerate(alphabet)}, []))
    by_byte.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=adds_space)
    by_byte.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=by_byte, pad_token=special[0], **settings
    )


def untrained_encoder() -> Parts:
    tokenizer = byte_tokenizer(["[PAD]"], adds_space=True)
    sizes = transformers.BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=130,
    )
    return transformers.BertModel(sizes), tokenizer


def most_tokens(encoder: Any, tokenizer: Any) -> int:
    """Some families keep two positions for themselves, which only their tokenizers know."""
    positions = getattr(encoder.config, "max_position_embeddings", 512)
    return tokenizer.model_max_length if tokenizer.model_max_length <= positions else positions - 2


def _link(entry: SourceFiles, folder: Path) -> None:
    """Only the files of the snapshot, each checked against its hash."""
    for name in (name for name in entry.hashes if "/" not in name):
        with entry.open(name):
            (folder / name).symlink_to((entry.root / name).absolute())


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
