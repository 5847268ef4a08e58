"""The frozen DINOv2-small that turns an image into a grid of patch features."""

import re
from pathlib import Path

import torch
from torch import Tensor, nn

from camtrap.models.backbones.checkpoint import read_checkpoint
from camtrap.models.backbones.token_merging import TokenMerging

PATCH_SIZE = 14
EMBEDDING_DIM = 384

# For each range of blocks, how many groups a full frame's 561 tokens form. Merging any earlier did
# twice the harm for the time that it saved.
MERGE_STAGES = {(5, 8): 320, (8, 12): 192}
_UNMERGED_BLOCK_COUNT = 5

OUT_CHANNELS = EMBEDDING_DIM * len(MERGE_STAGES)
"""The features are the tokens after each stage, concatenated."""

_TIMM_NAMES = {
    r"embeddings\.cls_token": "cls_token",
    r"embeddings\.position_embeddings": "pos_embed",
    r"embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention": "attn",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"layernorm": "norm",
}


class Backbone(nn.Module):
    """DINOv2-small for images of one size.

    Args:
        size: The images' width and height.
        directory: Holds the checkpoint. Without it, the checkpoint is downloaded once.
        salience: As in `Calibration`. With it, tokens are merged.
    """

    def __init__(
        self, size: tuple[int, int], directory: Path | None = None, salience: Tensor | None = None
    ) -> None:
        super().__init__()
        # Importing timm takes seconds, which a start from a converted model does not need.
        from timm.layers import resample_abs_pos_embed
        from timm.models.vision_transformer import VisionTransformer

        width, height = size
        self.grid = [height // PATCH_SIZE, width // PATCH_SIZE]
        state = _convert_to_timm(read_checkpoint(directory))
        state["pos_embed"] = resample_abs_pos_embed(state["pos_embed"], self.grid)
        self.transformer = VisionTransformer(
            img_size=(height, width),
            patch_size=PATCH_SIZE,
            embed_dim=EMBEDDING_DIM,
            num_heads=6,
            init_values=1.0,
            num_classes=0,
            weight_init="skip",
        )
        self.transformer.load_state_dict(state)
        self.token_mergers = nn.ModuleList()
        if salience is not None:
            token_count = self.grid[0] * self.grid[1] + 1
            for group_count, stage_salience in zip(MERGE_STAGES.values(), salience, strict=False):
                self.token_mergers.append(TokenMerging(token_count, group_count, stage_salience))
        self.mean = nn.Parameter(255 * torch.tensor([0.485, 0.456, 0.406]))
        self.std = nn.Parameter(255 * torch.tensor([0.229, 0.224, 0.225]))
        self.requires_grad_(requires_grad=False).eval()

    def forward(self, pixels: Tensor) -> Tensor:
        """Map bytes [batch, height, width, 3] to features [batch, rows, columns, OUT_CHANNELS]."""
        features = torch.cat(self.extract_layers(pixels)[1:], dim=-1)
        return features.reshape(-1, *self.grid, OUT_CHANNELS)

    def extract_layers(self, pixels: Tensor) -> list[Tensor]:
        """Return normalized [batch, patches, dim] before each merge stage and after the last."""
        transformer = self.transformer
        scaled = (pixels.to(self.mean.dtype) - self.mean) / self.std
        tokens = transformer._pos_embed(transformer.patch_embed(scaled.permute(0, 3, 1, 2)))
        tokens = transformer.blocks[:_UNMERGED_BLOCK_COUNT](tokens)
        layers = [transformer.norm(tokens)]
        for index, (start, end) in enumerate(MERGE_STAGES):
            blocks = transformer.blocks[start:end]
            if self.token_mergers:
                tokens = self.token_mergers[index](tokens, layers[-1], blocks)
            else:
                tokens = blocks(tokens)
            layers.append(transformer.norm(tokens))
        return [layer[:, 1:] for layer in layers]


def _convert_to_timm(checkpoint: dict[str, Tensor]) -> dict[str, Tensor]:
    state = {}
    for name, tensor in checkpoint.items():
        for pattern, replacement in _TIMM_NAMES.items():
            name = re.sub(pattern, replacement, name)
        state[name] = tensor
    del state["embeddings.mask_token"]
    for name in [name for name in state if ".query." in name]:
        parts = [state.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        state[name.replace("query", "qkv")] = torch.cat(parts)
    return state
