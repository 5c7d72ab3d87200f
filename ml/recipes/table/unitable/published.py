"""UniTable's published files, converted to our layout. Only tensors are loaded from them."""

import json
import math
import re
import shutil
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from ml.engine import Config, InputError
from ml.engine.base.file_names import TOKENIZER, WEIGHTS
from ml.nn.saved import write_settings
from ml.recipes.table.pretraining.settings import VqvaeSettings
from ml.recipes.table.pretraining.vqvae import VQVAE
from ml.recipes.table.start import Start
from ml.recipes.table.unitable.network import Beit, EncoderDecoder
from ml.recipes.table.unitable.published_files import PUBLISHED_PARTS
from ml.recipes.table.unitable.sequences import SPECIALS, TokenList
from ml.recipes.table.unitable.settings import PARTS, PATCH, BeitSettings, EncoderSettings

Weights = dict[str, Tensor]

_PUBLISHED_WIDTHS = (512, 768)
_HEAD_WIDTH = 64
_POSITIONS = "pos_embed.embedding.weight"
_RENAMED = {
    r"backbone\.conv_proj\.": "encoder.stem.",
    r"encoder\.encoder\.": "encoder.",
    r"norm\.": "encoder.norm.",
    r"decoder\.decoder\.": "",
    r"token_embed\.embedding\.": "tokens.",
    r"generator\.": "logits.",
}


def import_published(start: Start, output: Path, heads: int | None) -> None:
    for part, file in start.weights.items():
        folder = output / part
        folder.mkdir()
        weights = _load(file)
        try:
            if part in PUBLISHED_PARTS:
                tokens = _import_vocabulary(start.vocabularies[part], part, folder)
                settings, network, weights = _finished(weights, part, tokens, heads)
            elif part == "beit":
                settings, network, weights = _beit(weights, heads)
            else:
                settings, network, weights = _vqvae(weights)
            network.load_state_dict(weights)
        except (KeyError, RuntimeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            cause = " ".join(cause.split())
            raise InputError(f"{file} is not UniTable's {part} model: {cause:.400}") from None
        own = {f"model.{name}": tensor for name, tensor in network.state_dict().items()}
        safetensors.torch.save_file(own, folder / WEIGHTS)
        write_settings(settings, folder)


def _load(file: Path) -> Weights:
    try:
        weights = torch.load(file, map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception:  # torch's own message would advise running the file's code
        raise InputError(
            f"{file} is not a plain state dict: it is torn, or a Git LFS pointer, or it holds "
            "pickled code, which is never run"
        ) from None
    if not isinstance(weights, dict) or not all(type(v) is Tensor for v in weights.values()):
        raise InputError(f"{file} is not a plain state dict of tensors")
    return weights


def _import_vocabulary(file: Path, part: str, folder: Path) -> int:
    try:
        saved = json.loads(file.read_bytes())
        ids = saved["model"]["vocab"] | {t["content"]: t["id"] for t in saved["added_tokens"]}
        tokens = sorted(ids, key=ids.__getitem__)
        if tuple(tokens[: len(SPECIALS)]) != SPECIALS or ids[tokens[-1]] != len(tokens) - 1:
            raise ValueError("its ids are not the published ones")
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{file} is not one of UniTable's vocabularies: {error!r}") from None
    if part == "cell":
        shutil.copyfile(file, folder / TOKENIZER)
    else:
        TokenList(tokens).save(folder)
    return len(tokens)


def _finished(
    weights: Weights, part: str, tokens: int, heads: int | None
) -> tuple[Config, nn.Module, Weights]:
    """Its encoder and its decoder both read one table of positions, each from row 0."""
    positions = weights.pop(_POSITIONS)
    usual = PARTS[part]()
    settings = PARTS[part](
        encoder=_encoder(weights, heads),
        decoder_depth=_depth(weights, "decoder"),
        max_tokens=min(usual.max_tokens, len(positions)),
    )
    rows, columns = (side // PATCH for side in settings.image)
    weights = _renamed(weights)
    weights["encoder.positions"] = positions[: rows * columns].view(rows, columns, -1)
    weights["positions.weight"] = positions[: settings.max_tokens]
    return settings, EncoderDecoder(settings, tokens), weights


def _beit(weights: Weights, heads: int | None) -> tuple[Config, nn.Module, Weights]:
    positions = weights.pop(_POSITIONS)
    side = math.isqrt(len(positions))
    settings = BeitSettings(crop=side * PATCH, encoder=_encoder(weights, heads))
    weights = {name.replace("logits.", "head."): v for name, v in _renamed(weights).items()}
    weights["encoder.positions"] = positions.view(side, side, -1)
    weights["mask_token"] = weights["mask_token"].flatten()
    return settings, Beit(settings, len(weights["head.bias"])), weights


def _vqvae(weights: Weights) -> tuple[Config, nn.Module, Weights]:
    def regroup(match: re.Match[str]) -> str:
        """It lists each stage's convolution and residual block apart."""
        stage, is_residual = divmod(int(match[2]), 2)
        return f"{match[1]}.{stage}.2." if is_residual else f"{match[1]}.{stage}."

    codes, code_width = weights["codebook.weight"].shape
    hidden = len(weights["encoder.0.0.bias"])
    settings = VqvaeSettings(crop=224, codes=codes, code_width=code_width, hidden=hidden)
    weights = {re.sub(r"^(encoder|decoder)\.(\d)\.", regroup, n): v for n, v in weights.items()}
    return settings, VQVAE(codes, code_width, hidden), weights


def _encoder(weights: Weights, heads: int | None) -> EncoderSettings:
    width = len(weights["backbone.conv_proj.bias"])
    if heads is None and width not in _PUBLISHED_WIDTHS:
        raise InputError(
            f"these weights are {width} wide, which is no published size, and do not say how many "
            "attention heads they have; set options.init_heads"
        )
    depth = _depth(weights, "encoder")
    return EncoderSettings(width=width, heads=heads or width // _HEAD_WIDTH, depth=depth)


def _depth(weights: Weights, half: str) -> int:
    return sum(bool(re.fullmatch(rf"{half}\.{half}\.layers\.\d+\.norm1\.bias", n)) for n in weights)


def _renamed(weights: Weights) -> Weights:
    def rename(name: str) -> str:
        old = next((old for old in _RENAMED if re.match(old, name)), None)
        return name if old is None else re.sub(old, _RENAMED[old], name, count=1)

    return {rename(name): tensor for name, tensor in weights.items()}
