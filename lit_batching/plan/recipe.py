"""The options that decide a plan. Builtins only, because checkpoints record them."""

from dataclasses import dataclass, field

ORDERS = ("tight", "fairseq", "pool", "random", "file")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    max_tokens: int | None = None
    tensor_tokens: dict[str, int] = field(default_factory=dict)
    """Budgets of single tensors, which replace `max_tokens` for them."""
    max_attention: int | None = None
    max_shapes: int | None = None
    batch_size: int | None = None
    batch_size_multiple: int = 1
    order: str = "tight"
    pool_size: int = 6400
    seed: int = 0
    drop_last: bool = False
    group: int = 1
    """Batches in one update: ranks x accumulation."""
    training: bool = True
    """Training needs whole groups at any price; evaluation needs every example."""
