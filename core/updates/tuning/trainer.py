"""Train a LoRA on verb tense and stated year together, each batch packed as one prefix tree."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional
from transformers import PreTrainedModel

from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.engine.pytorch.packing import Packing, head_of
from whatyear.core.integrity import is_whole, mark_whole
from whatyear.core.models.adapters import adapter_update
from whatyear.core.models.anatomy import layers_of
from whatyear.core.models.deltas import Update
from whatyear.core.models.linear import projections
from whatyear.core.probes.verbs import Verbs
from whatyear.core.protocol import AcyProbe
from whatyear.core.tokens import Tokens
from whatyear.core.updates.anchors import divergences
from whatyear.core.updates.lora import with_adapter
from whatyear.core.updates.settings import Log, Tuning
from whatyear.core.updates.tuning.pacing import Check, Pace, scaled_groups
from whatyear.core.updates.tuning.samplers import BatchSampler, TrainingBatch

CHECKPOINT_SECONDS = 60.0
_CURVE_POINTS = 40
# The tense loss's weights: for the ACY probe's verbs (was, is, ...), and for a wider verb list.
_VERB_WEIGHTS = (1.0, 0.25)


def tune(
    lm: LanguageModel,
    sampler: BatchSampler,
    verb_sets: Sequence[AcyProbe],
    settings: Tuning,
    checkpoint: Path,
    log: Log,
) -> Update:
    """Train a LoRA and return it as an update, leaving the model unchanged. Resumes from
    `checkpoint` if it exists, and writes the step count and precision beside it as JSON."""
    torch.manual_seed(settings.seed)
    if lm.model.device.type == "cuda":
        settings = replace(settings, bfloat16=True)
    elif settings.bfloat16 is None:
        has_instructions = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        settings = replace(settings, bfloat16=has_instructions)
    # On a GPU, autocast casts each matrix on the fly, which is fast and needs no second copy.
    is_rounded_once = settings.bfloat16 and lm.model.device.type == "cpu"
    rounding = _in_bfloat16(lm.model) if is_rounded_once else nullcontext()
    with rounding, with_adapter(lm.model, settings.rank):
        _train(lm, sampler, verb_sets, settings, checkpoint, log)
        return adapter_update(lm.model)


@contextmanager
def _in_bfloat16(model: PreTrainedModel) -> Iterator[None]:
    """Cast the layers' matrices to bf16 within the block; autocast would recast at every step."""
    modules = (module for layer in layers_of(model) for module in projections(layer).values())
    dtypes = {weight: weight.dtype for module in modules for weight in module.parameters()}
    # Weights that were published in bf16 lose nothing, so they need no second copy.
    unrounded: dict[Tensor, Tensor] = {}
    try:
        for weight in dtypes:
            if not (rounded := weight.data.bfloat16()).to(weight.dtype).equal(weight.data):
                unrounded[weight] = weight.data
            weight.data = rounded
        yield
    finally:
        for weight, dtype in dtypes.items():
            weight.data = unrounded.get(weight, weight.data).to(dtype)


def _train(
    lm: LanguageModel,
    sampler: BatchSampler,
    verb_sets: Sequence[AcyProbe],
    settings: Tuning,
    checkpoint: Path,
    log: Log,
) -> None:
    spelt = (Verbs.of(lm.formatter, probe, strict=False) for probe in verb_sets)
    verbs = [each for each in spelt if each.past and each.non_past]
    in_bf16 = bool(settings.bfloat16)
    development, pace, done = sampler.development_batch(), Pace(settings.steps), 0
    groups = scaled_groups(lm.model, lambda: _Pass(lm, sampler.batch(0), verbs, in_bf16))
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0, fused=True)
    weights = {name: p for name, p in lm.model.named_parameters() if p.requires_grad}
    if is_whole(mark := checkpoint.with_suffix(".whole")):
        state = torch.load(checkpoint, map_location="cpu")
        lm.model.load_state_dict(state["weights"], strict=False)
        optimiser.load_state_dict(state["optimiser"])
        pace, done = Pace(**state["pace"]), state["done"]
    saved = time.monotonic()

    def losses_of_step() -> dict[str, Tensor]:
        losses = _Pass(lm, sampler.batch(done), verbs, in_bf16).losses(settings.lead)
        shares = settings.loss_weights() | {"drift": settings.preservation * pace.preservation}
        return losses | {"total": torch.stack([shares[n] * losses[n] for n in losses]).sum()}

    while done < pace.end:
        losses = _backward(lm, losses_of_step)
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0, error_if_nonfinite=True, foreach=True)
        for group in optimiser.param_groups:
            group["lr"] = settings.rate * group["scale"] * pace.rate_at(done)
        optimiser.step()
        if done % max(1, settings.steps // _CURVE_POINTS) == 0:
            log(done, {name: loss.item() for name, loss in losses.items()})
        if pace.is_check_due(done := done + 1):
            with torch.no_grad():
                check = _Pass(lm, development, verbs, in_bf16).check()
            pace.adapt(done, check, settings.drift_limit)
            log(done, check._asdict())
        if time.monotonic() - saved > CHECKPOINT_SECONDS:
            state = {"optimiser": optimiser.state_dict(), "pace": asdict(pace), "done": done}
            torch.save({**state, "weights": weights}, draft := checkpoint.with_suffix(".draft"))
            draft.replace(checkpoint)
            mark_whole(mark, [checkpoint])
            saved = time.monotonic()
    facts = {"steps": done, "arithmetic": "bf16" if in_bf16 else "fp32"}
    checkpoint.with_suffix(".json").write_text(json.dumps(facts))


def _backward(lm: LanguageModel, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    """Run forward and backward. On running out of GPU memory, retry with activations on the CPU."""

    def attempt() -> dict[str, Tensor]:
        lm.model.zero_grad()
        torch.autograd.backward((losses := compute())["total"])
        return losses

    with suppress(torch.OutOfMemoryError):
        return attempt()
    with torch.autograd.graph.save_on_cpu():
        return attempt()


class _Pass:
    """One forward pass over a batch, from which its losses and validation scores are computed."""

    def __init__(
        self, lm: LanguageModel, batch: TrainingBatch, verbs: Sequence[Verbs], in_bf16: bool
    ) -> None:
        self._batch, self._verbs = batch, verbs
        rows = {row for row, _ in (*batch.tenses, *batch.margins)}
        rows |= {row[:-1] for labelled in batch.targets.values() for row, _ in labelled}
        distinct = sorted(rows | {anchor.tokens for kind in batch.anchors for anchor in kind})
        packing = Packing(lm.torch_engine, distinct)
        self._places = dict(zip(distinct, packing.places, strict=True))
        with torch.autocast(lm.model.device.type, torch.bfloat16, enabled=in_bf16):
            self._features, self._head = packing.run(), head_of(lm.torch_engine)

    def losses(self, lead: float) -> dict[str, Tensor]:
        batch, leads = self._batch, self._leads()
        tense = functional.softplus(lead - leads).mean(-1)
        losses = {"tense": tense @ leads.new_tensor(_VERB_WEIGHTS[: len(leads)])}
        if batch.margins:
            kept = self._verbs[0].margins(self._head, self._ends(batch.margins))
            wanted = kept.new_tensor([margin for _, margin in batch.margins])
            losses["margin"] = functional.smooth_l1_loss(kept, wanted, beta=0.3)
        for name, rows in batch.targets.items():
            losses[name] = functional.cross_entropy(*self._predictions(rows))
        return losses | {"drift": self._drift()}

    def check(self) -> Check:
        rows = [row for name in ("answer", "date") for row in self._batch.targets.get(name, ())]
        logits, wanted = self._predictions(rows)
        hits = (logits.argmax(-1) == wanted).cpu().split([length for _, length in rows])
        return Check(
            right_tenses=float((self._leads()[0] > 0).float().mean()),
            right_answers=fmean(bool(row_hits.all()) for row_hits in hits),
            unseen_drift=float(self._drift()),
        )

    def _ends(self, sentences: Sequence[tuple[Tokens, object]]) -> Tensor:
        return self._features[[self._places[row][-1] for row, _ in sentences]]

    def _leads(self) -> Tensor:
        """[verb set, sentence]: the log-odds of the right tense against the wrong one."""
        ends = self._ends(self._batch.tenses)
        margins = torch.stack([each.margins(self._head, ends) for each in self._verbs])
        return margins * margins.new_tensor([1 if late else -1 for _, late in self._batch.tenses])

    def _predictions(self, rows: Sequence[tuple[Tokens, int]]) -> tuple[Tensor, Tensor]:
        """The logits at each labelled position, and the labels."""
        places = [place for row, length in rows for place in self._places[row[:-1]][-length:]]
        logits = self._head(self._features[places])
        wanted = [token for row, length in rows for token in row[-length:]]
        return logits, torch.tensor(wanted, device=logits.device)

    def _drift(self) -> Tensor:
        kinds = self._batch.anchors
        anchors = [anchor for kind in kinds for anchor in kind]
        places = [place for a in anchors for place in self._places[a.tokens][-len(a.likely) :]]
        sizes = [sum(len(anchor.likely) for anchor in kind) for kind in kinds]
        drifts = divergences(self._head, self._features[places], anchors).split(sizes)
        return torch.stack([kind.mean() for kind in drifts]).sum()
