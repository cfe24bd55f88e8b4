"""A run's `metrics.csv`, which every launch and stage adds to."""

import csv
import io
from pathlib import Path

from lightning.fabric.loggers.logger import rank_zero_experiment
from lightning.pytorch.loggers.csv_logs import CSVLogger, ExperimentWriter

from lit_batching.atomic import write_text


class Curves(CSVLogger):
    """Lightning's own logger deletes the file that it finds."""

    def __init__(self, file: Path) -> None:
        super().__init__(file.parent.parent, name="", version=file.parent.name)

    @property
    @rank_zero_experiment
    def experiment(self) -> ExperimentWriter:
        if self._experiment is None:
            self._experiment = _Appender(self.log_dir)
        return self._experiment  # type: ignore[return-value]


class _Appender(ExperimentWriter):
    def _check_log_dir_exists(self) -> None:
        if (path := Path(self.metrics_file_path)).exists():
            with path.open(newline="") as file:
                self.metrics_keys = next(csv.reader(file), [])

    def _rewrite_with_new_header(self, fieldnames: list[str]) -> None:
        writer = csv.DictWriter(text := io.StringIO(), fieldnames, extrasaction="ignore")
        writer.writeheader()
        with open(self.metrics_file_path, newline="") as file:
            writer.writerows(csv.DictReader(file))
        write_text(self.metrics_file_path, text.getvalue())
