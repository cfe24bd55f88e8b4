"""Running a training step as a Trainer would, only to see whether it fits in memory."""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.plugins import Precision
from lightning.pytorch.trainer.states import RunningStage
from lightning.pytorch.utilities.model_helpers import is_overridden
from lightning.pytorch.utilities.seed import isolate_rng
from lightning.pytorch.utilities.signature_utils import is_param_in_hook_signature
from torch import Tensor

from lit_batching.errors import DataError
from lit_batching.fields.batch import Batch
from lit_batching.lightning.namespaces import DataModule
from lit_batching.lightning.trainer import is_sharded

RESERVED_COPIES = 3  # of the weights: accumulated gradients, and Adam's two moments
FIX = "Set max_tokens to a number."


@dataclass(frozen=True)
class Trial:
    module: LightningModule
    data: DataModule
    trainer: Trainer | None

    def __post_init__(self) -> None:
        if self.trainer and is_sharded(self.trainer):
            raise DataError(
                f"max_tokens=auto cannot search under {type(self.trainer.strategy).__name__}, "
                f"where a rank that runs out of memory leaves the others waiting. {FIX}"
            )

    def survives(self, batch: Batch) -> bool:
        """Call it inside `leaving_no_trace`."""
        weights = [weight for weight in self.module.parameters() if weight.requires_grad]
        try:
            _reserved = [torch.empty_like(weight) for weight in weights * RESERVED_COPIES]
            self._run(batch, weights)
        except torch.OutOfMemoryError:
            return False
        except DataError:
            raise
        except Exception as error:
            raise DataError(
                f"max_tokens=auto tried training_step before training began, and got {error!r}. "
                f"If the step needs what on_train_start sets up, move that to on_fit_start. {FIX}"
            ) from error
        finally:
            for weight in weights:  # a step may have ended between toggling and untoggling
                weight.requires_grad, weight.grad = True, None
        return True

    @contextmanager
    def leaving_no_trace(self) -> Iterator[None]:
        """Nothing inside is logged or stepped, and tensors and random state end as they were."""
        module, weights = self.module, list(self.module.parameters())
        changing = [*module.buffers(), *([] if module.automatic_optimization else weights)]
        saved = [tensor.detach().to("cpu", copy=True) for tensor in changing]
        with ExitStack() as stack:
            stack.enter_context(_replaced(module, log=_nothing))
            stack.callback(torch.cuda.empty_cache)
            stack.callback(gc.collect)
            for tensor, value in zip(changing, saved, strict=True):
                stack.callback(tensor.data.copy_, value)
            for weight in weights:
                stack.callback(setattr, weight, "grad", weight.grad)
                weight.grad = None
            if self.trainer:  # hooks ask `trainer.training`, and a sanity check may be under way
                stack.enter_context(_replaced(self.trainer.state, stage=RunningStage.TRAINING))
            if not module.automatic_optimization:
                stack.enter_context(self._idle_optimizers())
            with isolate_rng(), torch.enable_grad():
                yield

    def _run(self, batch: Batch, weights: list[torch.nn.Parameter]) -> None:
        for batch_idx in range(2):  # a step may skip its first batch
            output = self._step(batch, batch_idx)
            if not self.module.automatic_optimization:
                return
            loss = output.get("loss") if isinstance(output, Mapping) else output
            if loss is not None:
                torch.autograd.grad(loss, weights, allow_unused=True)  # which DDP does not see
                return

    def _step(self, batch: Any, batch_idx: int) -> Any:
        step: Callable[..., Any] = self.module.training_step
        precision = self.trainer.precision_plugin if self.trainer else Precision()
        arguments: list[Any] = [iter([(batch, batch_idx, 0)])]
        if not is_param_in_hook_signature(step, "dataloader_iter", explicit=True):
            batch = self._hook("on_before_batch_transfer")(precision.convert_input(batch), 0)
            batch = self._hook("transfer_batch_to_device")(batch, self.module.device, 0)
            arguments = [self._hook("on_after_batch_transfer")(batch, 0)]
            if is_param_in_hook_signature(step, "batch_idx", min_args=2):
                arguments.append(batch_idx)
        with precision.train_step_context():
            return step(*arguments)

    def _hook(self, name: str) -> Any:
        """The DataModule's wins, as in Lightning."""
        own = is_overridden(name, self.data, DataModule)
        return getattr(self.data if own else self.module, name)

    @contextmanager
    def _idle_optimizers(self) -> Iterator[None]:
        """A step that optimises by hand gets its gradients, but moves no optimiser or schedule."""
        module, trainer = self.module, self.trainer
        hooks: dict[str, Any] = {"manual_backward": Tensor.backward, "clip_gradients": _nothing}
        steppers: list[Any]
        if trainer and trainer.optimizers:
            wrapped = module.optimizers()
            steppers = [*(wrapped if isinstance(wrapped, list) else [wrapped]), *trainer.optimizers]
            steppers += [config.scheduler for config in trainer.lr_scheduler_configs]
        else:  # there is no Trainer, or `configure_optimizers` is asking for the number of steps
            optimizer = torch.optim.SGD(module.parameters())
            steppers = [optimizer, torch.optim.lr_scheduler.ConstantLR(optimizer)]
            hooks |= {"toggle_optimizer": _nothing, "untoggle_optimizer": _nothing}
            hooks["optimizers"] = lambda *_, **__: steppers[0]
            hooks["lr_schedulers"] = lambda: steppers[1]
        with ExitStack() as stack:
            stack.enter_context(_replaced(module, **hooks))
            for stepper in steppers:
                stack.enter_context(_replaced(stepper, step=_closure_alone))
            yield


@contextmanager
def _replaced(owner: object, **attributes: Any) -> Iterator[None]:
    own = vars(owner)
    earlier = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del own[name]
        own.update(earlier)


def _closure_alone(closure: Any = None, *_: Any, **__: Any) -> Any:
    return closure() if callable(closure) else None


def _nothing(*_: Any, **__: Any) -> None:
    pass
