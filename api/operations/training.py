"""A Trainer callback that logs a model's ACY and DCY during training."""

import logging
from typing import Any

from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState

from whatyear.core.errors import InputError, first_line
from whatyear.jobs.experiments.years import Years
from whatyear.jobs.io.documents import check
from whatyear.operations.measuring import measure

_LOGGED = ("acy", "dcy", "cutoff_estimate", "verb_mass")
_logger = logging.getLogger("whatyear")


class YearCallback(TrainerCallback):
    """Logs `years/acy`, `years/dcy`, `years/cutoff_estimate` and `years/verb_mass` through the
    trainer, at the start, at the last step, and in between. A year that is undefined is left out.

    A measurement that fails, as on weights that hold NaN, never stops training: it logs
    `years/failed`, and a warning gives the cause.

    Args:
        trainer: Add the callback with `trainer.add_callback`.
        every: Steps between measurements.
        tokenizer: If the trainer has no `processing_class`.
        settings: As for `measure`.

    Raises:
        InputError: There is no tokenizer, `every` is not positive, or a setting is wrong.
    """

    def __init__(
        self, trainer: Any, every: int = 500, tokenizer: Any = None, **settings: Any
    ) -> None:
        given = trainer.processing_class if tokenizer is None else tokenizer
        if given is None or every < 1:
            raise InputError("YearCallback needs a tokenizer, and a positive number of steps")
        keys = {key: value for key, value in settings.items() if key not in ("system", "kind")}
        check(Years, {"experiment": "years", "models": ["in memory"], **keys}, "YearCallback")
        self._trainer, self._every, self._measured_step = trainer, every, -1
        self._settings = {"tokenizer": given, **settings}

    def on_train_begin(
        self, args: Any, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self._measured_step = -1
        self._log(state, control)

    def on_step_end(
        self, args: Any, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        if state.global_step % self._every == 0 or control.should_training_stop:
            self._log(state, control)

    def on_epoch_end(
        self, args: Any, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        if control.should_training_stop:
            self._log(state, control)

    # Early stopping may follow an epoch's evaluation, and then only `on_save` is called.
    on_save = on_epoch_end

    def on_train_end(
        self, args: Any, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        # The best checkpoint's weights, if they were loaded, are not those of the last step.
        if not (args.load_best_model_at_end and state.best_model_checkpoint):
            self._log(state, control)

    def _log(self, state: TrainerState, control: TrainerControl) -> None:
        if not state.is_world_process_zero or state.global_step == self._measured_step:
            return
        self._measured_step, is_loss_due = state.global_step, control.should_log
        try:
            found = vars(measure(self._trainer.model, **self._settings))
            row = {f"years/{name}": found[name] for name in _LOGGED if found[name] is not None}
        except Exception as error:
            _logger.warning("no years at step %d: %s", state.global_step, first_line(error))
            row = {"years/failed": 1}
        # Call the base class: TRL's `log` would add, and clear, metrics meant for the loss row.
        Trainer.log(self._trainer, row)
        control.should_log = is_loss_due  # `Trainer.log` has reset this flag.
