"""The one training loop: seeded, resumable after a kill, on one process or under torchrun."""

import argparse
import ast
import csv
import json
import math
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from undive.errors import describe

CHECKPOINT_FORMAT = 2
RESUMABLE = {"output", "steps", "epochs", "workers", "save_every", "precision", "samples"}  # may change on resuming
Batch = dict[str, Tensor]
Draw = Callable[[np.random.Generator], Batch]


@dataclass(frozen=True)
class Recipe:
    """How long and how fast to train. Every field is also a command-line option."""

    batch: int
    lr: float
    size: int
    steps: int = 0
    epochs: int = 0
    decay: bool = True
    weight_decay: float = 0.0
    precision: str = "auto"  # or no, bf16 or fp16
    seed: int = 0
    workers: int = 0
    save_every: int = 200


R = TypeVar("R", bound=Recipe)


def run(main: Callable[[], None]) -> None:
    """Report a fault in the user's data or arguments as one line."""
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"error: {describe(error)}")


def parse(parser: argparse.ArgumentParser, presets: dict[str, R]) -> tuple[argparse.Namespace, R]:
    """Read the command line: the first preset or the named one, with any field overridden."""
    default = next(iter(presets))
    parser.add_argument("-o", "--output", type=Path, required=True, help="folder for the result; resumes if begun")
    parser.add_argument("--preset", choices=presets, default=default)
    names = [field.name for field in fields(presets[default])]
    for name in names:
        value = getattr(presets[default], name)
        kind: Any = {"action": argparse.BooleanOptionalAction} if isinstance(value, bool) else {"type": type(value)}
        parser.add_argument(f"--{name.replace('_', '-')}", help=f"{default}: {value}", **kind)
    args = parser.parse_args()
    given = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    if "epochs" in given:
        given.setdefault("steps", 0)
    recipe = replace(recorded(args.output, presets[args.preset]), **given)
    set_seed(recipe.seed)
    claim(args.output, {name: str(v) for name, v in (vars(args) | asdict(recipe)).items() if name not in RESUMABLE})
    return args, recipe


def recorded(output: Path, preset: R) -> R:
    """The recipe that a begun run had, since a preset may change between releases; else the preset."""
    if not (output / "run.json").exists() or not (output / "checkpoint.pt").exists():
        return preset
    record, values = json.loads((output / "run.json").read_text()), {}
    for field in fields(preset):
        if field.name in record:
            values[field.name] = ast.literal_eval(record[field.name])
        elif field.name not in RESUMABLE:  # it is newer than the run, and its default leaves it off
            values[field.name] = field.default
    return replace(preset, **values)


def begun(output: Path) -> dict[str, Any] | None:
    """The checkpoint in a run's folder, if there is one."""
    checkpoint = output / "checkpoint.pt"
    if not checkpoint.exists():
        return None
    state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    if state["format"] > CHECKPOINT_FORMAT:
        raise ValueError(f"{checkpoint} was written by a later release of undive")
    return state


def best_precision() -> str:
    """bfloat16 where the hardware has it. Elsewhere it is emulated, at a sixth of the speed."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return "bf16" if native else "no"


def claim(output: Path, settings: dict[str, str]) -> None:
    """A folder is resumed only by the run that began it, and no other model in it is replaced."""
    record = output / "run.json"
    if record.exists() and (output / "checkpoint.pt").exists():
        if changed := [name for name, value in json.loads(record.read_text()).items() if settings.get(name) != value]:
            raise ValueError(f"{output} holds a run with another {changed[0]}: choose a new folder")
        return
    if (output / "model.safetensors").exists():
        raise FileExistsError(f"{output} already holds a model: choose a new folder")
    output.mkdir(parents=True, exist_ok=True)
    record.write_text(json.dumps(settings, indent=2))


class Draws(Dataset):
    """Example number i depends only on the seed and i, so a resumed run sees the same data."""

    def __init__(self, draw: Draw, seed: int) -> None:
        self.draw, self.seed = draw, seed

    def __getitem__(self, index: int) -> Batch:
        return self.draw(np.random.default_rng([self.seed, index]))


def save_sheet(rows: Tensor, path: Path) -> None:
    """(rows, columns, 3, H, W) in [0, 1] -> one picture."""
    sheet = rows.float().clamp(0, 1).permute(0, 3, 1, 4, 2).flatten(0, 1).flatten(1, 2)
    Image.fromarray((sheet * 255).round().byte().cpu().numpy()).save(path)


def fit(objective: Any, draw: Draw, examples: int, recipe: Recipe, output: Path) -> bool:
    """Train `objective`, a module whose forward maps a batch to named losses and whose `sheet` draws one.

    Its `config` is stored with it. `examples` is the length of an epoch.
    Returns whether this process is the one that should write the result.
    """
    precision = best_precision() if recipe.precision == "auto" else recipe.precision
    accelerator = Accelerator(mixed_precision=precision, cpu=not torch.cuda.is_available())
    main, world = accelerator.is_main_process, accelerator.num_processes
    steps = recipe.steps or math.ceil(recipe.epochs * examples / recipe.batch)
    trained = [p for p in objective.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(trained, recipe.lr, weight_decay=recipe.weight_decay, fused=True)
    wrapped, optimizer = accelerator.prepare(objective, optimizer)

    checkpoint, log = output / "checkpoint.pt", []
    if state := begun(output):
        objective.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        log = state["log"]

    each = math.ceil(recipe.batch / world)
    indices = range(len(log) * each * world + accelerator.process_index, steps * each * world, world)
    loader = DataLoader(Draws(draw, recipe.seed), each, sampler=indices, num_workers=recipe.workers)
    progress = tqdm(loader, initial=len(log), total=steps, disable=not main, mininterval=2)
    for step, batch in enumerate(progress, len(log) + 1):
        set_seed(recipe.seed * 1_000_003 % 2**31 + step * world + accelerator.process_index)
        decay = min(step / (0.03 * steps), (1 + math.cos(math.pi * (step - 1) / steps)) / 2)
        optimizer.param_groups[0]["lr"] = recipe.lr * (decay if recipe.decay else 1)
        batch = {name: value.to(accelerator.device) for name, value in batch.items()}
        losses = wrapped(batch)
        accelerator.backward(sum(losses.values()))
        accelerator.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        log.append({"step": step} | {name: round(loss.item(), 6) for name, loss in losses.items()})
        progress.set_postfix(log[-1], refresh=False)
        if main and (step % recipe.save_every == 0 or step == steps):
            state = {"model": objective.state_dict(), "optimizer": optimizer.state_dict(), "log": log}
            torch.save(
                state | {"format": CHECKPOINT_FORMAT, "config": objective.config}, checkpoint.with_suffix(".part")
            )
            checkpoint.with_suffix(".part").replace(checkpoint)
            with (output / "log.csv").open("w", newline="") as file:
                csv.writer(file).writerows([log[0], *(row.values() for row in log)])
            with torch.no_grad():
                save_sheet(objective.sheet(batch), output / "sheet.png")
    # Leave together, and drop the wrapper's hold on the process group so that its threads end before Python does.
    accelerator.wait_for_everyone()
    del wrapped
    accelerator.free_memory()
    accelerator.end_training()
    return main
