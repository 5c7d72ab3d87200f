"""The `vqvae` step."""

from pathlib import Path
from pkgutil import resolve_name

import torch
from PIL import Image

from ml.engine import Context, fit
from ml.nn.saved import save_settings
from ml.recipes.table.pretraining.crops import Crops
from ml.recipes.table.pretraining.settings import VqvaeSettings
from ml.recipes.table.pretraining.vqvae import VQVAE, Reconstruction
from ml.recipes.table.steps.architectures import ARCHITECTURES


def train_vqvae(config: VqvaeSettings, context: Context) -> dict[str, float]:
    kind = resolve_name(ARCHITECTURES[context.options["architecture"]].crops)
    train, val = (kind(context, s, config.crop) for s in ("train", "val"))
    module = Reconstruction(config, context)
    metrics = fit(module, train, val, config.train, context, collate=torch.cat)
    if metrics["steps"] >= 100 and metrics["val_loss"] > 0.95 * metrics["flat_loss"]:
        context.warn(
            "its codes rebuild an image no better than one flat colour does, so pretraining will "
            "help little. Give it more steps, or a lower train.lr"
        )
    save_settings(config, context)
    if context.rank == 0:
        _draw_reconstructions(module.model, val, context.output / "reconstructions.png")
        context.attach(context.output / "reconstructions.png")
    return metrics


@torch.no_grad()
def _draw_reconstructions(model: VQVAE, crops: Crops, file: Path) -> None:
    """Crops above, and what their codes decode to below."""
    images = torch.stack([crops[index][0] for index in range(min(6, len(crops)))])
    rows = [images, model.decode(model.codes(images)).clamp(0, 1)]
    framed = [torch.nn.functional.pad(row, (1, 1, 1, 1), value=0.5) for row in rows]
    sheet = torch.cat([torch.cat(list(row), dim=2) for row in framed], dim=1)
    picture = Image.fromarray((sheet.permute(1, 2, 0) * 255).byte().numpy())
    picture.resize((2 * picture.width, 2 * picture.height), Image.Resampling.NEAREST).save(file)
