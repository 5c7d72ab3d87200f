"""A saved flow model, and the `model` step that writes it."""

import base64
import io
import secrets
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch
from pydantic import ValidationError

from ml.datasets.rows import as_records, refusing_bad_records
from ml.datasets.stored import note_training
from ml.engine import Context, InputError
from ml.nn.pretrained_source import copy_pretrained
from ml.nn.saved import copy_network, load_network, load_settings
from ml.reading.delimited import folded
from ml.reading.values import as_name
from ml.recipes.flow.captioned import caption_of
from ml.recipes.flow.dataset import DOMAIN, load_domain
from ml.recipes.flow.dit import DiT
from ml.recipes.flow.samplers import as_picture, sample
from ml.recipes.flow.settings import TEXT_ENCODER, Domain, Sampling, TrainSettings

if TYPE_CHECKING:
    from ml.recipes.flow.captions import TextEncoder

_SAMPLING = "sampling.json"
AT_ONCE = 64


class Generator:
    def __init__(self, folder: Path) -> None:
        self._domain, self._sampling, self._network = load_parts(folder)
        self._encoder = load_encoder(folder, self._domain)
        self.columns = ["caption" if self._encoder else "class"]
        self.classes = list(self._domain.classes)
        self._served_columns = [*self.columns, "seed"]
        self._needs = ["transformers>=5"] if self._encoder else []

    def to(self, device: str | torch.device) -> Self:
        self._network.to(device)
        if self._encoder:
            self._encoder.network.to(device)
        return self

    def predict(
        self,
        rows: Any,
        sampler: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
    ) -> list[dict[str, Any]]:
        """For each record, class name or caption: an `image` or a `latent`, and its `seed`.

        A record may name its `seed`; without one the noise is new.
        """
        given = {"sampler": sampler, "steps": steps, "guidance": guidance}
        try:
            chosen = {name: value for name, value in given.items() if value is not None}
            settings = Sampling.model_validate(dict(self._sampling) | chosen)
        except ValidationError as error:
            raise InputError("{loc[0]}: {msg}".format(**error.errors()[0])) from None
        with refusing_bad_records():
            orders = [self._order(record) for record in as_records(rows, self.columns)]
        device = self._network.positions.device
        results = []
        for start in range(0, len(orders), AT_ONCE):
            wanted, seeds = zip(*orders[start : start + AT_ONCE], strict=True)
            noise = torch.stack([noise_of(seed, self._domain) for seed in seeds]).to(device)
            conditions = self._encoder.conditions(wanted) if self._encoder else torch.tensor(wanted)
            drawn = sample(self._network, noise, conditions.to(device), settings)
            for values, seed in zip(drawn.cpu(), seeds, strict=True):
                if self._domain.is_latent:
                    results.append({"latent": values.numpy(), "seed": seed})
                else:
                    results.append({"image": as_picture(values), "seed": seed})
        return results

    def serve(self, rows: Any) -> list[dict[str, Any]]:
        """For MLflow: an image as a PNG file in base64, and a latent as lists."""
        results = self.predict(rows)
        for result in results:
            if "image" in result:
                file = io.BytesIO()
                result["image"].save(file, "PNG")
                result["image"] = base64.b64encode(file.getvalue()).decode()
            else:
                result["latent"] = result["latent"].tolist()
        return results

    def _order(self, record: Any) -> tuple[Any, str]:
        """Its caption, or the number of its class, and its seed."""
        given = next((record[key] for key in record if folded(str(key)) == "seed"), None)
        seed = as_name(given, "seed") or str(secrets.randbelow(10**9))
        if self._encoder:
            if not (caption := caption_of(record["caption"])):
                raise InputError("its 'caption' is empty")
            return caption, seed
        name = as_name(record["class"], "class")
        if name not in self.classes:
            raise InputError(f"there is no class '{name}'; it has {', '.join(self.classes):.300}")
        return self.classes.index(name), seed


def noise_of(seed: object, domain: Domain) -> torch.Tensor:
    rng = torch.Generator().manual_seed(zlib.crc32(str(seed).encode()))
    return torch.randn(domain.shape, generator=rng)


def load_parts(folder: Path) -> tuple[Domain, Sampling, DiT]:
    domain = load_domain(folder)
    sampling = Sampling.model_validate_json((folder / _SAMPLING).read_bytes())
    network = load_network(folder, DiT(load_settings(folder, TrainSettings), domain))
    return domain, sampling, network


def load_encoder(folder: Path, domain: Domain) -> "TextEncoder | None":
    if not domain.caption_shape:
        return None
    from ml.recipes.flow.captions import TextEncoder

    return TextEncoder(folder / TEXT_ENCODER, domain.caption_shape[0])


def assemble_model(config: Sampling, context: Context) -> dict[str, float]:
    (context.output / _SAMPLING).write_text(config.model_dump_json())
    note_training(context, context.inputs["dataset"])
    if encoder := context.inputs.get("pretrained"):
        copy_pretrained(encoder, context.output / TEXT_ENCODER)
    domain = (context.inputs.get("captions") or context.inputs["dataset"]) / DOMAIN
    return copy_network(context.inputs["train"], context, domain)
