"""How a token tensor's examples are laid out, and so who may look at whom."""

from dataclasses import dataclass

from torch import Tensor

from lit_batching.fields.packing import Packing
from lit_batching.models.attention import Attend, padded
from lit_batching.models.packed_attention import packed


@dataclass(frozen=True)
class Layout:
    padding: Tensor
    packing: Packing | None = None
    left: bool = False

    @property
    def positions(self) -> Tensor:
        return self.packing.positions if self.packing else (~self.padding).cumsum(-1) - 1

    def attend(self, keys: "Layout | None" = None, causal: bool = False) -> Attend:
        """Attention from these tokens to the same example's `keys`: by default, to themselves."""
        keys = keys or self
        if self.packing and keys.packing:
            return packed(self.packing, keys.packing, causal)
        # Padding on the right is hidden by causality alone, which has a faster kernel.
        return padded(None if causal and not self.left else keys.padding, causal)
