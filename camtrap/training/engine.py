"""The optimization loop that both stages share."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from camtrap.utils.progress import Progress

_MIN_STEP_COUNT = 10


@dataclass(frozen=True)
class Schedule:
    """The hyperparameters of one optimization run."""

    step_count: int
    batch_size: int
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    seed: int = 0


def optimize_model(
    model: nn.Module,
    compute_loss: Callable[[], Tensor],
    schedule: Schedule,
    title: str,
    progress: Progress,
) -> None:
    """Minimize `compute_loss`, which draws a new batch at every call, and then freeze `model`."""
    model.train().requires_grad_(requires_grad=True)
    matrices = [parameter for parameter in model.parameters() if parameter.ndim > 1]
    vectors = [parameter for parameter in model.parameters() if parameter.ndim <= 1]
    parameter_groups = [
        {"params": matrices, "weight_decay": schedule.weight_decay},
        {"params": vectors, "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(parameter_groups, fused=True)
    step_count = max(_MIN_STEP_COUNT, schedule.step_count)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, schedule.learning_rate, total_steps=step_count, pct_start=0.15
    )
    for _ in progress.track_items(range(step_count), title, step_count):
        optimizer.zero_grad()
        torch.autograd.backward(compute_loss())
        nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        optimizer.step()
        scheduler.step()
    model.eval().requires_grad_(requires_grad=False)
