"""Merges similar tokens for the backbone's later blocks.

As in Token Merging (Bolya et al., ICLR 2023), except that each token keeps its own value and takes
only its group's update, so that edges stay sharp. The number of groups is fixed: every image costs
the same, and its result depends on nothing but its own pixels.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

_MASKED_SIMILARITY = -4.0
_GOLDEN_RATIO_STEP = (5**0.5 - 1) / 2


class TokenMerging(nn.Module):
    """Runs a range of blocks on `group_count` groups in place of `token_count` tokens.

    `salience` maps a normalized token to about 1 on an object and 0 off it. Its last element is
    the bias.
    """

    salience: Tensor
    order_mask: Tensor

    def __init__(self, token_count: int, group_count: int, salience: Tensor) -> None:
        super().__init__()
        self._group_count = group_count
        self.register_buffer("salience", salience)
        # A token is compared only with those before it, so that one of two duplicates is distinct.
        # Steps of the golden ratio scatter that order over the image, from the class token on.
        order = torch.arange(token_count, dtype=torch.float64) * _GOLDEN_RATIO_STEP % 1
        mask = torch.where(order >= order[:, None], _MASKED_SIMILARITY, 0.0)
        self.register_buffer("order_mask", mask.flatten())

    def forward(self, tokens: Tensor, normalized: Tensor, blocks: Any) -> Tensor:
        """Return [batch, tokens, dim], about as if every token had been through `blocks`."""
        objectness = ((normalized * self.salience[:-1]).sum(-1) + self.salience[-1]).clamp(0, 1)
        keys = normalize(blocks[0].norm1(tokens), dim=-1)
        assignments = self._assign_groups(keys, objectness.exp())
        groups = torch.arange(self._group_count, device=tokens.device)
        members = (assignments[:, None] == groups[:, None]).to(tokens.dtype)
        sizes = members.sum(-1, keepdim=True).clamp(min=1e-3)
        merged = output = (members / sizes) @ tokens
        # A group draws as much attention as its members would have.
        attention_bias = sizes.log().transpose(1, 2)[:, None]
        for block in blocks:
            output = block(output, attn_mask=attention_bias)
        return tokens + _gather_rows(output - merged, assignments)

    def _assign_groups(self, keys: Tensor, priority: Tensor) -> Tensor:
        """Return [batch, tokens]: the nearest of the most distinct tokens, as a group index."""
        similarity = keys @ keys.transpose(1, 2)
        # Added flat, or else OpenVINO transposes the whole matrix first.
        distinctness = 1 - (similarity.flatten(1) + self.order_mask).view_as(similarity).amax(-1)
        centers = (distinctness * priority).topk(self._group_count).indices
        return _gather_rows(similarity, centers).argmax(1)


def _gather_rows(table: Tensor, indices: Tensor) -> Tensor:
    """Return [batch, indices, columns] of `table` [batch, rows, columns]."""
    starts = table.shape[1] * torch.arange(len(table), device=table.device)
    rows = table.flatten(0, 1).index_select(0, (indices + starts[:, None]).flatten())
    return rows.reshape(*indices.shape, -1)
