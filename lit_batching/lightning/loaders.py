"""The feed's loaders under a Trainer. They are no `DataLoader`, which it would shard again."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import torch
from lightning.pytorch import Trainer

from lit_batching.errors import DataError
from lit_batching.feed.loader import Loader, TrainLoader
from lit_batching.feed.serving import make_batch
from lit_batching.fields.examples import B_co
from lit_batching.lightning.trainer import is_sharded, running, steps_due
from lit_batching.lightning.uneven import steps_need_all_ranks

BARE_LOADER = (
    "A Trainer was given a bare loader, which cannot follow its accumulation or resume exactly. "
    "Pass the DataModule: trainer.fit(model, datamodule=data)."
)


class _OfDataModule(Loader[B_co]):
    @property
    def sampler(self) -> Self:
        return self

    @property
    def batch_sampler(self) -> None:
        """Lightning looks here, and at `sampler`, for a `set_epoch`. Nothing else does."""
        if self.name == "train" and getattr(self.owner, "trainer", None) is None:
            options = self.owner.feed.options
            if options.tokens_per_update or options.accumulate_grad_batches > 1:
                raise DataError(BARE_LOADER)  # its loss scale would be wrong by a whole factor
            warnings.warn(BARE_LOADER, stacklevel=1)

    @property
    def _trainer(self) -> Trainer | None:
        return running(getattr(self.owner, "trainer", None))


class EvaluationLoader(_OfDataModule[B_co]):
    """A rank with a batch too few gets filler where the others would wait for it."""

    def __len__(self) -> int:
        trainer, place = self._trainer, self.owner._placement()
        if self.split.count and trainer and (self.name != "predict" or is_sharded(trainer)):
            return -(-len(self._plan(place)) // place.ranks)
        return super().__len__()

    def __iter__(self) -> Iterator[B_co]:
        yield from super().__iter__()
        own, trainer = super().__len__(), self._trainer
        if trainer and own < len(self) and (not own or steps_need_all_ranks(trainer)):
            # A real example, which any model can run, in a batch that counts for nothing.
            plan = self._plan(self.owner._placement())
            batch = make_batch(self.split, plan, plan.epoch(0)[0][:1], loss_scale=0.0)
            batch.index, batch.filler = torch.full_like(batch.index, -1), True
            yield batch


class FitLoader(TrainLoader[B_co], _OfDataModule[B_co]):
    """Follows the epoch and step of the Trainer that drives it."""

    def __iter__(self) -> Iterator[B_co]:
        if (trainer := self._trainer) is None:
            yield from super().__iter__()
        elif trainer.train_dataloader is not self:
            yield from self._pass()
        elif (steps := steps_due(trainer)) is not None:
            self.set_epoch(trainer.current_epoch)
            yield from self._pass(steps)
        else:  # a hook is looking at the present epoch, which must not move
            place, epoch = self.owner._placement(), self._drawn(self.epoch)
            yield from self._serve(self._plan(place).epoch(epoch), place, 0, epoch)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A Trainer may skip this call, so it restores through a callback."""
        if (trainer := self._trainer) is None or trainer.train_dataloader is not self:
            self.restore(state)

    def _drawn(self, epoch: int) -> int:
        return 0 if getattr(self._trainer, "overfit_batches", 0) else epoch
