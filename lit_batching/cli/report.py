"""`stage=report`: the table on the terminal, and the JSON and the picture in the run's folder."""

import logging
from pathlib import Path
from typing import Any

from lit_batching.extras import MissingExtra
from lit_batching.lightning.datamodule import BudgetDataModule

log = logging.getLogger("lit_batching")


def write_report(
    data: BudgetDataModule[Any],
    devices: int,
    folder: Path,
    accumulate_grad_batches: int | None = None,
) -> None:
    report = data.report(devices=devices, accumulate_grad_batches=accumulate_grad_batches)
    report.save(folder / "report.json")
    print(report)
    try:
        if report.epochs:
            report.figure().savefig(folder / "report.png", dpi=120)
    except MissingExtra as error:
        log.info("There is no report.png. %s", error)
    log.info("The report is in %s", folder)
