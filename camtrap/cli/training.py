"""The `train` and `evaluate` commands."""

import json
from pathlib import Path
from typing import Annotated

import platformdirs
from typer import Argument, Option

from camtrap.cli import options
from camtrap.cli.console import StderrConsole, StdoutConsole, print_table
from camtrap.errors import CamtrapError
from camtrap.utils.files import check_writable

_DATASET_HELP = "A folder with annotations.json (COCO Camera Traps) and images/."


def train_weights(
    datasets: Annotated[list[Path], Argument(metavar="DATASET...", help=_DATASET_HELP)],
    *,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Where to write the heads.")
    ] = Path("heads.safetensors"),
    hold_out: Annotated[
        list[str] | None, Option(metavar="LOCATION", help="A camera to keep out of training.")
    ] = None,
    hold_out_photographs: Annotated[
        bool, Option("--hold-out-photographs", help="Keep out an eighth of those with no location.")
    ] = False,
    steps: Annotated[int, Option(min=20, max=20_000, help="How long to train for.")] = 3000,
    batch_size: Annotated[int, Option(min=2, max=512, help="Images in one step.")] = 16,
    augmentation_rounds: Annotated[
        int, Option(min=0, max=8, help="How many times to augment every image.")
    ] = 1,
    no_pseudo_labels: Annotated[
        bool, Option("--no-pseudo-labels", help="Do not let the model box the unboxed images.")
    ] = False,
    initial_weights: Annotated[
        Path | None,
        Option("--from", metavar="FILE", help="Only fine-tune these weights' proposal head."),
    ] = None,
    embedding_weights: Annotated[
        Path | None,
        Option(
            "--keep-embeddings",
            metavar="FILE",
            help="Stay compatible with the states and species models of these weights.",
        ),
    ] = None,
    device: options.DeviceOption = None,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="Cache features here. Default: your cache folder.")
    ] = None,
    settings: options.ConfigOption = None,
) -> None:
    """Train both stages on labelled images."""
    from camtrap.training.datasets import HoldOut, load_dataset

    if initial_weights and embedding_weights:
        raise CamtrapError("give only one of --from and --keep-embeddings")
    config, terminal = options.load_cli_config(settings, device=device), StdoutConsole()
    check_writable(output)
    excluded = HoldOut(frozenset(hold_out or []), include_photographs=hold_out_photographs)
    training_sets = excluded.remove_from([load_dataset(path) for path in datasets])
    cache_directory = state or platformdirs.user_cache_path("camtrap", appauthor=False)
    from camtrap.models.weights import DetectorWeights
    from camtrap.training.trainer import Trainer, TrainingOptions

    trainer = Trainer(
        training_sets,
        TrainingOptions(
            steps, batch_size, augmentation_rounds, use_pseudo_labels=not no_pseudo_labels
        ),
        cache_directory=cache_directory / "features",
        config=config,
        progress=terminal,
    )
    if initial_weights:
        weights = trainer.finetune_weights(DetectorWeights.load(initial_weights))
    else:
        weights = trainer.train_weights(
            DetectorWeights.load(embedding_weights) if embedding_weights else None
        )
    weights.save(output)
    terminal.report_message(f"Wrote {output}. Give it to other commands with --weights.")
    if source := initial_weights or embedding_weights:
        terminal.report_message(
            f"Images that a state has already read with {source} are not read again."
        )


def evaluate_weights(
    dataset: Annotated[Path, Argument(metavar="DATASET", help=_DATASET_HELP)],
    *,
    camera: Annotated[
        list[str] | None, Option(metavar="LOCATION", help="Measure on this camera alone.")
    ] = None,
    held_out_photographs: Annotated[
        bool, Option("--held-out-photographs", help="Measure on those that `train` can keep out.")
    ] = False,
    ablate: Annotated[
        bool, Option("--ablate", help="Also each part of the memory alone, and two plain rules.")
    ] = False,
    out_of_context: Annotated[
        bool, Option("--out-of-context", help="Instead, count what changed surroundings undo.")
    ] = False,
    shots: Annotated[
        int | None,
        Option(
            metavar="K", min=1, help="Instead, teach K events of each species, and name the rest."
        ),
    ] = None,
    as_json: options.JsonOption = False,
    device: options.DeviceOption = None,
    weights: options.WeightsOption = None,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="Work here. Default: the temporary folder.")
    ] = None,
    settings: options.ConfigOption = None,
) -> None:
    """Measure the whole pipeline on labelled images, with and without memory."""
    from camtrap.training.datasets import HoldOut, load_dataset

    if sum([ablate, out_of_context, bool(shots)]) > 1:
        raise CamtrapError("give only one of --ablate, --out-of-context and --shots")
    config = options.load_cli_config(settings, device=device, weights=weights)
    loaded = load_dataset(dataset)
    selection = HoldOut(frozenset(camera or []), include_photographs=held_out_photographs)
    from camtrap.evaluation.detection import evaluate_detection
    from camtrap.evaluation.few_shot import evaluate_few_shot
    from camtrap.evaluation.robustness import HIGH_CONFIDENCE, measure_flip_rates

    console = StderrConsole() if as_json else StdoutConsole()
    if out_of_context:
        flips = measure_flip_rates(loaded, selection, config, console)
        rows = {transform: {"flipped": rate} for transform, rate in flips.rates.items()}
        footnote = (
            f"Of {flips.detection_count:,} true detections of confidence {HIGH_CONFIDENCE} "
            "or more, those flipped fell below"
        )
    elif shots:
        rows = evaluate_few_shot(loaded, selection, shots, config, console, work_directory=state)
        footnote = "Means of ten draws, with boxes from"
    else:
        rows = evaluate_detection(
            loaded, selection, config, console, work_directory=state, include_ablations=ablate
        )
        footnote = "Frames, bursts and events are kept, or are false, from"
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        print_metrics(f"{loaded.name}, in %", rows)
        console.report_message(f"{footnote} confidence {config.min_confidence}.")


def print_metrics(title: str, rows: dict[str, dict[str, float]]) -> None:
    """Print a table with one column for every metric that any of `rows` has."""
    names = list(dict.fromkeys(name for metrics in rows.values() for name in metrics))
    print_table(
        [title, *names],
        (
            [row_name, *(f"{metrics[name]:.1f}" if name in metrics else "" for name in names)]
            for row_name, metrics in rows.items()
        ),
    )
