"""The frozen text encoder, and the steps `pretrained` and `captions` that copy it and run it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor

from ml.engine import Config, Context, InputError
from ml.nn.pretrained import LOADING, Pretrained, most_tokens, untrained_encoder
from ml.recipes.flow.dataset import FEATURE_ENDS, FEATURES, load_captions, load_domain, save_domain
from ml.recipes.flow.settings import CaptionSettings

_AT_ONCE = 64


class TextEncoder:
    def __init__(self, folder: Path, max_tokens: int) -> None:
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="right")
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        whole = transformers.AutoModel.from_pretrained(folder, **LOADING)
        # T5 has a decoder too, and CLIP an encoder of images.
        network = whole.get_encoder() if whole.config.is_encoder_decoder else whole
        self.network = getattr(network, "text_model", network).eval()
        self.max_tokens = min(max_tokens, most_tokens(self.network, self._tokenizer))

    def count_cut(self, captions: Sequence[str]) -> int:
        return sum(len(self._tokenizer(text)["input_ids"]) > self.max_tokens for text in captions)

    @torch.no_grad()
    def encode(self, captions: Sequence[str]) -> Iterator[Tensor]:
        """For each, (tokens, features), normalised and rounded as they are stored."""
        for start in range(0, len(captions), _AT_ONCE):
            tokens = self._tokenizer(
                list(captions[start : start + _AT_ONCE]),
                padding=True,
                truncation=True,
                max_length=self.max_tokens,
                return_tensors="pt",
            )
            mask, device = tokens["attention_mask"], self.network.device
            states = self.network(
                input_ids=tokens["input_ids"].to(device), attention_mask=mask.to(device)
            ).last_hidden_state
            states = torch.layer_norm(states, states.shape[-1:]).half().cpu()
            yield from (own[real.bool()] for own, real in zip(states, mask, strict=True))

    def conditions(self, captions: Sequence[str]) -> Tensor:
        """As the network takes them."""
        return torch.nn.utils.rnn.pad_sequence(list(self.encode(captions)), True).float()


def take_encoder(config: Config, context: Context) -> dict[str, float]:
    source = Pretrained(context, "text_encoder", untrained_encoder)
    tokenizer, network = source.tokenizer(), source.network(transformers.AutoModel)
    if network.main_input_name != "input_ids":
        raise InputError(f"{source.name} reads no text")
    return source.store(network, tokenizer, context.output)


def encode_captions(config: CaptionSettings, context: Context) -> dict[str, float]:
    """Each different caption once, end to end in one mapped file."""
    encoder = TextEncoder(context.inputs["pretrained"], config.max_tokens)
    encoder.network.to(context.device)
    captions, ends, width = load_captions(context.inputs["dataset"]), [0], 0
    with (context.output / FEATURES).open("wb") as file:
        for features in context.progress(encoder.encode(captions), "encoding", len(captions)):
            file.write(features.numpy().astype("<f2").tobytes())
            ends.append(ends[-1] + len(features))
            width = features.shape[1]
    np.save(context.output / FEATURE_ENDS, ends)
    domain = load_domain(context.inputs["dataset"])
    shape = {"caption_shape": (encoder.max_tokens, width)}
    save_domain(domain.model_copy(update=shape), context.output)
    if cut := encoder.count_cut(captions):
        context.warn(
            f"{cut:,} of {len(captions):,} captions are longer than {encoder.max_tokens} tokens "
            "(steps.captions.max_tokens), and the model reads only their start"
        )
    return {"captions": len(captions), "tokens": ends[-1], "truncated": cut}
