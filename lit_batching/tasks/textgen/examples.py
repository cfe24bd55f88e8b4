"""From a text generation corpus's examples and their sides to batches."""

from collections.abc import Callable
from typing import Any

from torch import from_numpy

from lit_batching.arrays import Ints
from lit_batching.errors import DataError
from lit_batching.loading.collating.deferred import Deferred
from lit_batching.loading.examples import Examples, Limits
from lit_batching.plan.sizes import Sizes
from lit_batching.tasks.pairs.examples import Pairs, View
from lit_batching.tasks.textgen import sides as kinds
from lit_batching.tasks.textgen.batches import TextBatch, TextGenBatch
from lit_batching.tasks.textgen.options import TextGenOptions
from lit_batching.tasks.textgen.rows import Replies, Rows

PLAIN_ONLY = ("copy", "pack", "left_pad_source", "left_pad_target", "source_prefix")


def examples_of(data: TextGenOptions, rows: Rows, limits: Limits) -> Examples[TextBatch]:
    sides = _raw_sides(data, rows, limits) if data.is_raw else _sides(data, rows, limits)
    asked = [option for option in PLAIN_ONLY if getattr(data, option)]
    if asked and not all(isinstance(side, kinds.Plain) for side in sides):
        raise DataError(f"`{asked[0]}` needs a tokenizer and plain text on both sides. Unset it.")
    texts: dict[str, Callable[[Ints], Any]] = {"source_text": rows.sources}
    if "target" in rows.tokens:
        texts |= {"target_text": rows.targets, "references_text": rows.references}
    eager = data.is_raw or data.max_shapes  # the text is all there is, or filler must extend it
    kind = TextBatch if data.is_raw else TextGenBatch

    def collate(examples: Ints) -> TextBatch:
        fields: dict[str, Any] = {}
        for side in sides:
            fields |= side.fields(examples)
        for name, make in texts.items():
            fields[name] = make(examples) if eager else Deferred(make, examples)
        if rows.parts is not None:
            fields["part"] = from_numpy(rows.parts.take(examples))
        return kind(**fields)

    lengths = {name: sizes for side in sides for name, sizes in side.lengths.items()}
    nested = {name: dimensions for side in sides for name, dimensions in side.nested.items()}
    return Examples(
        sizes=Sizes(lengths, nested, flat=tuple(lengths) if data.pack else ()),
        targets=sides[-1].tokens,
        collate=collate,
        prepare=sides[0].prepare,
        unusable={"empty": sides[0].empty | sides[-1].empty},
        rows=rows.rows,
    )


def _raw_sides(data: TextGenOptions, rows: Rows, limits: Limits) -> list[kinds.Side]:
    columns = {name: tokens.rows.lengths for name, tokens in rows.tokens.items()}
    target = [kinds.Raw("target", columns.pop("target"), limits)] if "target" in columns else []
    first, *others = columns.values()
    return [kinds.Raw("source", sum(others, first), limits), *target]


def _sides(data: TextGenOptions, rows: Rows, limits: Limits) -> list[kinds.Side]:
    layout, tokens = data.layout, rows.tokens
    if isinstance(rows, Replies) and limits:
        caps = (limits.get(name) for name in ("sentences", "source", "padded source"))
        rows.keep_latest(layout.source_start + layout.source_end, *caps)
    target, source = tokens.get("target"), tokens.get("source")
    plain_target = target if target is None or target.sentences is None else None
    first: kinds.Side
    if source is None:
        first = kinds.Attributes(data, {name: tokens[name] for name in data.attributes or ()})
    elif source.sentences is not None:
        first = kinds.SourceSentences(data, source, tokens.get("keys"), limits, layout)
    else:
        view = View(source, plain_target, rows.rows, recipe=(type(rows).__name__, len(source)))
        first = kinds.Plain(Pairs(data, rows.corpus, limits, layout, view))
    if target is None or "target" in first.lengths:
        return [first]
    if plain_target is not None:
        return [first, kinds.TargetWords(data, target, limits, layout)]
    return [first, kinds.TargetSentences(data, target, limits, layout)]
