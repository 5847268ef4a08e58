"""Stage 2: attention over short-term and long-term memory, then a category and a refined box."""

import torch
from torch import Tensor, nn

from camtrap.domain.detections import CATEGORIES
from camtrap.models.box_ops import box_size
from camtrap.models.context_features import (
    APPEARANCE_DIM,
    PAIR_FEATURE_COUNT,
    PRESENT,
    PROPOSAL_FEATURE_COUNT,
    SIMILARITY,
    ContextFeatures,
)

_HIDDEN_DIM = 64
_HEAD_COUNT = 8
_MAX_BOX_SHIFT = 0.3


class Attention(nn.Module):
    """Each proposal queries entries of memory, and returns what to add to its feature.

    The query-key product is the cosine of the frozen embeddings over a learned temperature. The
    rest is learned from how query and entry relate, and never from what the entry shows, since that
    would memorize the few cameras that there are to train on.
    """

    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Linear(_HIDDEN_DIM, _HIDDEN_DIM)
        self.pair_projection = nn.Linear(PAIR_FEATURE_COUNT, _HIDDEN_DIM)
        self.log_temperature = nn.Parameter(torch.linspace(0.7, -2.3, _HEAD_COUNT))
        self.affinity = nn.Linear(_HIDDEN_DIM, _HEAD_COUNT)
        value = torch.randn(_HEAD_COUNT, _HIDDEN_DIM, _HIDDEN_DIM // _HEAD_COUNT)
        self.value = nn.Parameter(value / _HIDDEN_DIM**0.5)
        # A slot in the softmax that lets a proposal ignore memory.
        self.null_logit = nn.Parameter(0.8 / self.log_temperature.detach().exp() + 1)
        # Without a bias, so that an empty memory adds exactly nothing.
        self.output = nn.Linear(_HIDDEN_DIM, _HIDDEN_DIM, bias=False)
        nn.init.zeros_(self.output.weight)

    def forward(self, feature: Tensor, pair_features: Tensor) -> tuple[Tensor, Tensor]:
        """Attend to memory.

        Args:
            feature: [proposals, hidden].
            pair_features: [proposals, entries, PAIR_FEATURE_COUNT].

        Returns:
            The update of `feature`, and the mean of the heads' weights [proposals, entries].
        """
        pair_features = pair_features.to(feature.dtype)
        pairs = (self.query(feature)[:, None] + self.pair_projection(pair_features)).relu()
        similarity = pair_features[..., SIMILARITY, None] / self.log_temperature.exp()
        logits = similarity + self.affinity(pairs)
        logits = logits.masked_fill(pair_features[..., PRESENT, None] == 0, -torch.inf)
        null_logit = self.null_logit.expand(len(feature), 1, _HEAD_COUNT)
        weights = torch.cat([null_logit, logits], 1).softmax(1)[:, 1:]
        # Each head's values are a linear map of the pairs, so it is applied after their sum.
        values = torch.einsum("phw,hwv->phv", weights.mT.to(pairs.dtype) @ pairs, self.value)
        return self.output(values.flatten(1)), weights.mean(-1)


class Embedding(nn.Module):
    """The proposal's feature as it enters the attention."""

    def __init__(self) -> None:
        super().__init__()
        self.appearance = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(APPEARANCE_DIM, _HIDDEN_DIM, bias=False)
        )
        self.proposal_projection = nn.Linear(PROPOSAL_FEATURE_COUNT, _HIDDEN_DIM)

    def forward(self, features: ContextFeatures) -> Tensor:
        """Return [proposals, hidden]."""
        dtype = self.proposal_projection.weight.dtype
        appearance: Tensor = self.appearance(features.appearance.to(dtype))
        scores: Tensor = self.proposal_projection(features.proposal_features.to(dtype))
        return appearance + scores


class BoxHead(nn.Module):
    """Corrects stage 1's logits and box."""

    def __init__(self) -> None:
        super().__init__()
        correction = nn.Linear(2 * _HIDDEN_DIM, len(CATEGORIES) + 4)
        nn.init.zeros_(correction.weight)
        self.layers = nn.Sequential(nn.Linear(_HIDDEN_DIM, 2 * _HIDDEN_DIM), nn.GELU(), correction)

    def forward(self, feature: Tensor, features: ContextFeatures) -> tuple[Tensor, Tensor]:
        """Return logits [proposals, categories] and xyxy boxes [proposals, 4]."""
        logits, shift = self.layers(feature).float().split([len(CATEGORIES), 4], dim=1)
        sides = box_size(features.boxes).repeat(1, 2)
        boxes = features.boxes + _MAX_BOX_SHIFT * shift.tanh() * sides
        # Stage 1's logits are flattened by its focal loss; doubled, they start near calibrated.
        return 2 * features.logits + 1 + logits, boxes.clamp(0, 1)


class ContextHead(nn.Module):
    """Context R-CNN's two attention blocks, and the box head."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = Embedding()
        self.short_term = Attention()
        self.long_term = Attention()
        self.box_head = BoxHead()

    def forward(self, features: ContextFeatures) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return logits [proposals, categories], xyxy boxes, and each attention's weights."""
        feature = self.embed(features)
        update, short_term_weights = self.short_term(feature, features.short_term)
        feature = feature + update
        update, long_term_weights = self.long_term(feature, features.long_term)
        logits, boxes = self.box_head(feature + update, features)
        return logits, boxes, short_term_weights, long_term_weights
