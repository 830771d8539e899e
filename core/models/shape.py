"""A model's sizes, and the memory that follows from them. Needs no torch and no weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

# The weights' dtype in memory; "stored" follows the checkpoint. Computation is always in fp32.
Dtype = Literal["float32", "bfloat16", "stored"]
Device = Literal["cpu", "cuda"]
BYTES: Mapping[str, int] = {"float32": 4, "bfloat16": 2, "float16": 2}

# The batch size is in tokens per pass. A sequence counts as `TOKENS_PER_ROW` of them, and as
# proportionally more if it is longer than `CACHED_TOKENS_PER_ROW`.
TOKENS_PER_ROW = 8
CACHED_TOKENS_PER_ROW = 72
# The KV cache's capacity, as a multiple of the batch size. On a GPU the cache and the batch compete
# for memory, and scoring needs little cache, so a lower ratio allows larger batches.
CACHE_RATIO = CACHED_TOKENS_PER_ROW // TOKENS_PER_ROW
TREE_CACHE_RATIO: Mapping[str, int] = {"cpu": CACHE_RATIO, "cuda": 5}
CPU_BATCH_TOKENS = 1024


def loaded_dtype(dtype: Dtype, stored_as: str) -> str:
    """The dtype to load weights in. "stored" loads fp16 as fp32, since bf16 would round it."""
    if dtype == "stored":
        return "bfloat16" if stored_as == "bfloat16" else "float32"
    return dtype


@dataclass(frozen=True)
class Shape:
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head_dim: int
    mlp: int
    vocabulary: int
    tied: bool
    gated_mlp: bool = True
    experts: int = 1
    linear_layers: int = 0
    linear_key_heads: int = 0
    linear_value_heads: int = 0
    linear_head_dim: int = 0
    vision_parameters: int = 0

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Read a transformers config, under the names that its families use for each size."""
        text = {**config, **(config.get("text_config") or {})}

        def size(*names: str, default: int = 0) -> int:
            return next((text[name] for name in names if isinstance(text.get(name), int)), default)

        hidden = size("hidden_size", "n_embd", "d_model", "n_embed")
        heads = size("num_attention_heads", "n_head", "attention_heads", "num_heads", default=1)
        mlp = size("moe_intermediate_size", "intermediate_size", "n_inner", "ffn_dim")
        vision = config.get("vision_config") or {}
        return cls(
            layers=size("num_hidden_layers", "n_layer", "num_layers"),
            hidden=hidden,
            heads=heads,
            kv_heads=size("num_key_value_heads", default=heads),
            head_dim=size("head_dim", default=hidden // heads),
            mlp=mlp or 4 * hidden,
            vocabulary=size("vocab_size"),
            tied=bool(text.get("tie_word_embeddings", True)),
            gated_mlp="rms_norm_eps" in text,
            experts=size("num_experts", "num_local_experts", "n_routed_experts", default=1),
            linear_layers=(text.get("layer_types") or []).count("linear_attention"),
            linear_key_heads=size("linear_num_key_heads"),
            linear_value_heads=size("linear_num_value_heads"),
            linear_head_dim=size("linear_value_head_dim"),
            vision_parameters=12
            * vision.get("hidden_size", 0) ** 2
            * vision.get("num_hidden_layers", vision.get("depth", 0)),
        )

    @property
    def layer_parameters(self) -> int:
        # Models with linear attention gate their full attention: one more query-sized matrix.
        query_sized = 3 if self.linear_layers else 2
        attention = self.head_dim * (query_sized * self.heads + 2 * self.kv_heads)
        linear = self.linear_head_dim * (2 * self.linear_key_heads + 3 * self.linear_value_heads)
        mlp = (3 if self.gated_mlp else 2) * self.mlp * self.experts
        full_layers = self.layers - self.linear_layers
        return self.hidden * (
            full_layers * attention + self.linear_layers * linear + self.layers * mlp
        )

    @property
    def parameters(self) -> int:
        embeddings = (1 if self.tied else 2) * self.vocabulary * self.hidden
        return self.layer_parameters + embeddings + self.vision_parameters

    def cached_bytes(self, linear_bytes: int = 4) -> int:
        """KV cache bytes per token, including what the linear attention layers cache."""
        full = 2 * (self.layers - self.linear_layers) * self.kv_heads * self.head_dim
        linear_heads = 3 * self.linear_key_heads + 2 * self.linear_value_heads
        return 4 * full + linear_bytes * self.linear_layers * linear_heads * self.linear_head_dim

    def bytes_per_batch_token(self, cache_ratio: float = CACHE_RATIO) -> int:
        """Working memory for each token of batch size: activations, caches and logits."""
        activations = 2 * 4 * (4 * self.hidden + 3 * self.mlp)
        logits = 2 * 4 * self.vocabulary // TOKENS_PER_ROW
        return max(activations, logits) + int(cache_ratio * self.cached_bytes())
