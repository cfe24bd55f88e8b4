"""What a running Trainer tells a loader: its ranks, its accumulation and its place in an epoch."""

from typing import Any

from lightning.pytorch import Trainer

from lit_batching.errors import DataError
from lit_batching.feed.ranks import Placement
from lit_batching.lightning.namespaces import Callback

DERIVED = "_accumulation_from_datamodule"


def running(trainer: Trainer | None) -> Trainer | None:
    return trainer if trainer is not None and trainer.state.status == "running" else None


def placement_in(trainer: Trainer, by_hand: int) -> Placement:
    """A module that optimises manually accumulates `by_hand` batches, and divides by nothing."""
    shard = trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}
    automatic = trainer.lightning_module.automatic_optimization
    return Placement(
        rank=shard["rank"],
        ranks=shard["num_replicas"],
        accumulation=trainer.accumulate_grad_batches if automatic else by_hand,
        loss_divisor=trainer.accumulate_grad_batches,
        device=trainer.strategy.root_device,
    )


def steps_due(trainer: Trainer) -> range | None:
    """From inside an iterator's first `next`. None unless the training loop itself is asking."""
    fetcher: Any = trainer.fit_loop._data_fetcher
    iterators = getattr(fetcher and fetcher.combined_loader._iterator, "iterators", ())
    if not any(getattr(iterator, "gi_running", False) for iterator in iterators):
        return None
    return range(fetcher.fetched, int(trainer.num_training_batches))


def attach(callback: Callback, trainer: Trainer) -> None:
    """In place of any of its kind, and first, so that it runs before a checkpoint is saved."""
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    callbacks[:] = [callback, *(other for other in callbacks if type(other) is not type(callback))]


def is_a(thing: object, *names: str) -> bool:
    """By name, since each of Lightning's two namespaces has a class of its own."""
    return any(kind.__name__ in names for kind in type(thing).__mro__)


def is_sharded(trainer: Trainer) -> bool:
    """Whether each rank holds a part of the model, so that a forward pass needs them all."""
    return is_a(trainer.strategy, "ModelParallelStrategy", "FSDPStrategy", "DeepSpeedStrategy")


def accumulation_schedules(trainer: Trainer) -> list[Any]:
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    return [each for each in callbacks if is_a(each, "GradientAccumulationScheduler")]


def set_accumulation(trainer: Trainer, wanted: int, option: str | None) -> None:
    """To what the DataModule's `option` wants; or with none, to what the Trainer was given."""
    derived = vars(trainer).pop(DERIVED, None)  # for an earlier fit
    if trainer.accumulate_grad_batches == derived:
        trainer.accumulate_grad_batches = 1
    if option is None:
        return
    given = trainer.accumulate_grad_batches
    if accumulation_schedules(trainer) or given not in (1, wanted):
        theirs = f"accumulate_grad_batches={given}" if given > 1 else "accumulation scheduler"
        raise DataError(
            f"The DataModule's {option} means an accumulation of {wanted}, against the Trainer's "
            f"{theirs}. Give one of them, not both."
        )
    if given != wanted:
        trainer.accumulate_grad_batches = vars(trainer)[DERIVED] = wanted


def validation_is_scheduled(trainer: Trainer) -> bool:
    """Whether this step would be validated even if the run were not about to stop."""
    stopping, trainer.should_stop = trainer.should_stop, False
    fetcher: Any = trainer.fit_loop._data_fetcher
    scheduled = trainer.fit_loop.epoch_loop._should_check_val_fx(fetcher)
    trainer.should_stop = stopping
    return scheduled
