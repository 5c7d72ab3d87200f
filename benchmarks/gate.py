"""How often the gate promotes by default, when the true gain is known. Usage: gate.py

Each trial draws both models' scores for a test set, and asks the gate's own rules.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ml.engine.project.project import Project, load_project
from ml.engine.project.state import State
from ml.engine.running.gate import Judge
from ml.engine.running.scores import Scores

SIZES = (10, 20, 30, 100, 300)
TRIALS = 2000


def table_like(rng: np.random.Generator, size: int, gain: float) -> tuple[np.ndarray, np.ndarray]:
    """Like TEDS: mostly near 1, with a long tail, and a hard table is hard for both."""
    hardness = rng.gamma(0.5, 2, size)
    candidate = 1 - (0.06 - gain) * hardness * rng.gamma(4, 0.25, size)
    champion = 1 - 0.06 * hardness * rng.gamma(4, 0.25, size)
    return candidate.clip(0), champion.clip(0)


def right_or_wrong(rng: np.random.Generator, size: int, gain: float) -> tuple[np.ndarray, ...]:
    """The champion is right on 70%. On half of the samples the two models' luck is the same."""
    luck = rng.random(size)
    own_luck = np.where(rng.random(size) < 0.5, luck, rng.random(size))
    return (own_luck < 0.7 + gain) * 1.0, (luck < 0.7) * 1.0


def normal(rng: np.random.Generator, size: int, gain: float) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's gain has a deviation of 0.1."""
    champion = rng.normal(0.7, 0.1, size)
    return champion + rng.normal(gain, 0.1, size), champion


# Each kind of score, with a slight loss and a clear gain.
KINDS = {table_like: (-0.002, 0.03), right_or_wrong: (-0.01, 0.2), normal: (-0.002, 0.05)}


def scores(values: np.ndarray) -> Scores:
    by_sample = {str(number): value for number, value in enumerate(values.tolist())}
    return Scores({"teds": float(values.mean())}, {"teds": by_sample})


def trial(project: Project, candidate: np.ndarray, champion: np.ndarray) -> bool:
    decision = Judge(project, 2, scores(candidate)).against(scores(champion), 1)
    return decision.verdict == "promoted"


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        file = Path(folder, "gate.yaml")
        file.write_text("recipe: table")
        project = load_project(file, State.from_environment())
    rng = np.random.default_rng(1)
    print(f"{'scores':<16}{'true gain':>10}", *(f"{size:>7}" for size in SIZES))
    for draw, gains in KINDS.items():
        for gain in gains:
            shares = [
                np.mean([trial(project, *draw(rng, size, gain)) for _ in range(TRIALS)])
                for size in SIZES
            ]
            print(f"{draw.__name__:<16}{gain:>+10}", *(f"{s:>7.1%}" for s in shares), flush=True)
