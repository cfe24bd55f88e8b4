"""A report's numbers as text: a column for each split, and then the details."""

from collections.abc import Iterator, Mapping
from typing import Any

Numbers = Mapping[str, Any]

WIDTH = 100


def as_text(report: Numbers) -> str:
    splits = report["splits"]
    title = (
        f"{report['datamodule']}: epoch {report['epoch']} on {report['devices']} device(s), "
        f"{report['accumulate_grad_batches']} step(s) an update"
    )
    limits = ", ".join(f"{option}={value}" for option, value in report["limits"].items())
    blocks = [
        [title, limits, *report["notes"]],
        _table({name: dict(_cells(split)) for name, split in splits.items()}),
        *([f"{name}:", *(f"  {line}" for line in _details(s))] for name, s in splits.items()),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if len(block) > 1)


def _table(columns: Mapping[str, Mapping[str, str]]) -> list[str]:
    labels: list[str] = []
    for cells in columns.values():  # a label that only a later split has follows its neighbour
        place = 0
        for label in cells:
            if label not in labels:
                labels.insert(place, label)
            place = labels.index(label) + 1
    rows = [["", *columns], *([x, *(c.get(x, "-") for c in columns.values())] for x in labels)]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "   ".join([label.ljust(first), *map(str.rjust, cells, widths)]) for label, *cells in rows
    ]


def _cells(split: Numbers) -> Iterator[tuple[str, str]]:
    if split["input_rows"] != split["read"]:
        yield "input rows", f"{split['input_rows']:,}"
    yield "examples read", f"{split['read']:,}"
    for change in ("dropped", "truncated"):
        yield f"  {change}", f"{sum(cited['count'] for cited in split[change].values()):,}"
    if split["past_max_examples"]:
        yield "  past max_examples", f"{split['past_max_examples']:,}"
    if split["kept"]:
        yield from _text_cells(split)
        yield from _batch_cells(split)


def _text_cells(split: Numbers) -> Iterator[tuple[str, str]]:
    if split["unserved"]:
        yield "  not in this epoch", f"{split['unserved']:,}"
    yield "examples served", f"{split['served']:,}"
    for name, count in split.get("corpora", {}).items():
        yield f"  from {name}", f"{count:,}"
    for kind, cited in split.get("in_training", {}).items():
        yield f"{kind} also in training", f"{cited['count']:,}"
    for name, unknown in split.get("unknown", {}).items():
        yield f"unknown tokens: {name}", f"{unknown['rate']:.2%}"
    for name, tensor in split["tensors"].items():
        yield (
            f"tokens in {name} (median, 99%, max)",
            _listed(tensor["lengths"], "median", "p99", "max"),
        )


def _batch_cells(split: Numbers) -> Iterator[tuple[str, str]]:
    yield "steps a device", f"{split['steps']:,}"
    yield "rows a batch (min, mean, max)", _listed(split["rows"], "min", "mean", "max")
    yield "distinct shapes", f"{split['shapes']:,}"
    yield "padding", f"{split['padding']:.1%}"
    for name, tensor in split["tensors"].items() if len(split["tensors"]) > 1 else ():
        yield f"  {name}", f"{tensor['padding']:.1%}"
    if split["fill"] is not None:
        yield "budget fill", f"{split['fill']:.1%}"
    for limit, batches in split["binds"].items():
        yield f"bound by {limit}", f"{batches / split['batches']:.0%}"
    yield "loss tokens", f"{split['num_tokens']:,}"
    if "updates" in split:
        yield "updates", f"{split['updates']:,}"
        spread = _listed(split["tokens_per_update"], "min", "mean", "max")
        yield "tokens an update (min, mean, max)", spread
        if len(split["cells_by_rank"]) > 1:
            yield "ranks waiting", f"{split['waiting']:.1%}"


def _details(split: Numbers) -> Iterator[str]:
    for change in ("dropped", "truncated"):
        for reason, cited in split[change].items():
            yield _citation(f"{change}, {reason}", cited)
    for kind, cited in split.get("in_training", {}).items():
        if cited["count"]:
            yield _citation(f"whose {kind} is also in training", cited)
    for name, unknown in split.get("unknown", {}).items():
        if unknown["count"]:
            yield _clipped(f"commonest unknown in {name}: {' '.join(unknown['commonest'])}")
    if heaviest := split.get("heaviest"):
        shapes = (f"{name} {' x '.join(map(str, x))}" for name, x in heaviest["shapes"].items())
        where = f"step {heaviest['step']} of rank {heaviest['rank']}"
        yield f"heaviest batch: {', '.join(shapes)}, at {where}"
    for sample in split.get("samples", ()):
        yield sample["location"]
        yield from (_clipped(f"  {name}: {text}") for name, text in sample["text"].items())


def _citation(what: str, cited: Numbers) -> str:
    """`FILE, line 3, line 8`: a file is named once."""
    file = cited["first"][0].rpartition(", ")[0]
    first, *others = cited["first"]
    places = ", ".join([first, *(other.removeprefix(f"{file}, ") for other in others)])
    return f"{cited['count']:,} {what} (first: {places})"


def _listed(numbers: Numbers, *keys: str) -> str:
    return " / ".join(f"{numbers[key]:,.0f}" for key in keys)


def _clipped(line: str) -> str:
    """On one line, and with nothing that a terminal would act on."""
    line = line if len(line) <= WIDTH else f"{line[: WIDTH - 3]}..."
    return "".join(character if character.isprintable() else " " for character in line)
