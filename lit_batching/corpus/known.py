"""All that a DataModule knows beyond its options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lit_batching.corpus.trained import Training, history_in
from lit_batching.errors import check_version
from lit_batching.text.tokenizers import Tokenizer
from lit_batching.text.vocab import Vocab

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Known:
    """From a checkpoint or a model. All else follows from this, the options and the files."""

    found_budget: int | None = None
    """What `max_tokens="auto"` came to."""
    length_limits: Mapping[str, int] | None = None
    """Those that the budget set when training began."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """These replace the given ones."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """These replace those that were not given."""
    columns: Sequence[Any] = (None, None)
    """`source` and `target`, if neither was given."""
    tokenizer: Tokenizer | None = None
    vocabs: Mapping[str, Vocab] | None = None
    serves_ids: bool = True
    """False for a model that was trained on their digits."""
    history: Sequence[Training] = ()
    carving: Mapping[str, Any] | None = None
    """Of the checkpoint's own run."""

    @staticmethod
    def restored(state: Mapping[str, Any]) -> "Known":
        check_version("checkpoint", state["version"], FORMAT_VERSION)
        budget = {name: state[name] for name in ("found_budget", "length_limits")}
        if "vocabs" not in state:  # of a user's own dataset
            return Known(**budget)
        return Known(
            **budget,
            options=state["options"],
            defaults=state.get("defaults", {}),
            columns=state["columns"],
            tokenizer=Tokenizer.from_state(state["tokenizer"]),
            vocabs={name: Vocab.from_state(vocab) for name, vocab in state["vocabs"].items()},
            serves_ids=state.get("serves_ids", False),
            history=history_in(state),
            carving=state.get("carving"),
        )
