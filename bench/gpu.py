"""Time the default grid on one GPU, check its answers, and compare peak memory with the plan's.

The stand-in has 25.7B parameters, and the answers of the small model that it is made from. The
paper's families have random weights, and are given the small model's answers (see answers.py).
Without a GPU, a pretend card counts the work, and every figure is an estimate; each fifth target's
answers then stand for the next four too.

Needs only torch, transformers and accelerate, and whatyear installed with --no-deps.
"""

import argparse
import gc
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import torch
import transformers as tf
from answers import Answers
from large_models import ARCHITECTURES, random_model, sized
from standin import FULL_SIZE, stand_in
from workloads import WORKLOADS, both_years, planned_bytes

from whatyear.core.engine.interface import Query
from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.engine.torch_model import torch_language_model
from whatyear.core.models.anatomy import layers_of
from whatyear.core.models.arithmetic import compute_in_float32
from whatyear.core.models.linear import projections, use_product, widened_product
from whatyear.core.models.loading import load_formatter, load_model
from whatyear.core.probes.dcy import Reply
from whatyear.core.process import model_work
from whatyear.core.prompts import Prompt
from whatyear.core.tokens import shared_length

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TARGETS = range(1900, 2251)
# A margin or a lead that is smaller than this, in nats, is a tie.
TIE = 0.005
GIB = 2**30


class RealCard:
    @contextmanager
    def measure(self) -> Iterator[SimpleNamespace]:
        gc.collect()
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        usage, start = SimpleNamespace(), time.perf_counter()
        yield usage
        torch.cuda.synchronize()
        usage.seconds = time.perf_counter() - start
        usage.peak_bytes = torch.cuda.max_memory_allocated()


class Bench:
    def __init__(self, folder: Path, toy: bool, repeats: int) -> None:
        self._folder, self._toy, self._repeats = folder, toy, repeats
        self._targets = TARGETS[124:125] if toy else TARGETS
        self._is_real = torch.cuda.is_available()
        self._unit = "s" if self._is_real else "s, estimated"
        self.seconds: dict[str, float] = {}

    def run(self, part: str) -> None:
        small = self._small  # Before a pretend card begins.
        with model_work(), self._card() as card:
            self._measure = card.measure
            self._extrapolate = None if self._is_real or self._toy else card.extrapolate
            self._stand_in(small) if part == "grid" else self._family(part, small)

    @contextmanager
    def _card(self) -> Iterator[RealCard]:
        if self._is_real:
            yield RealCard()
        else:
            from pretend_gpu import PretendGpus

            with PretendGpus(dry=not self._toy) as card:
                yield card

    @cached_property
    @model_work()
    def _small(self) -> SimpleNamespace:
        """The small model's answers with fp32 products, and those of its first pass."""
        held = ("cuda", "stored") if self._is_real else ("cpu", "float32")
        model = load_model(self._folder, *held)
        lm = torch_language_model(model, load_formatter(self._folder, model, chat=True))
        use_product(projections(model).values(), widened_product)
        (answers := Answers()).record(lm.torch_engine)
        # A CPU would take longer over all targets than over the rest of this benchmark.
        asked = self._targets if self._is_real else self._targets[::5]
        answers.borrow(lm.formatter, self._targets, asked)
        acys, replies = both_years(lm.engine, lm.formatter, asked)
        if lm.first_pass:
            both_years(lm.first_pass, lm.formatter, self._targets)
            answers.band = lm.first_pass.first_pass.band
        return SimpleNamespace(lm=lm, answers=answers, acys=acys, replies=replies)

    def _stand_in(self, small: SimpleNamespace) -> None:
        stored = tf.LlamaForCausalLM.from_pretrained(self._folder, dtype=torch.bfloat16).to("cuda")
        size = {"width": 2, "mlp": 2, "layers": 31} if self._toy else FULL_SIZE
        compute_in_float32(model := stand_in(stored, **size))
        lm = self._ready("the stand-in", model, small, is_replayed=bool(self._extrapolate))
        for _ in range(self._repeats):
            acys, replies = self._grid("grid", lm, self._targets)
        if self._extrapolate:
            return
        wrong_acys = [
            min(abs(p.margin) for p in right.curve if p.year in (right.year, found.year)) > TIE
            for right, found in zip(small.acys, acys, strict=True)
            if right.year != found.year
        ]
        wrong_replies = [
            not is_a_tie(small.lm, right, found)
            for right, found in zip(small.replies, replies, strict=True)
            if right.reply != found.reply
        ]
        print(f"  unlike fp32: {len(wrong_acys)} ACYs and {len(wrong_replies)} replies")
        print(f"  of those, not ties: {sum(wrong_acys)} ACYs and {sum(wrong_replies)} replies")
        if any(wrong_acys + wrong_replies):
            raise ArithmeticError("the answers differ")

    def _family(self, name: str, small: SimpleNamespace) -> None:
        tiny = {key: 2 if key.endswith("heads") else 16 for key in ARCHITECTURES[name][1]}
        tiny |= sized(4, 64, 4, 2, 128, len(small.lm.formatter.tokenizer))
        model = random_model(name, **tiny if self._toy else {})
        lm = self._ready(name, model, small, is_replayed=True, workloads=True)
        if name != "olmo-2-7b":
            self._grid(name, lm, self._targets)
            return
        # fp32 products are too slow for the whole grid.
        self._grid(name, lm, self._targets[::5])
        use_product(projections(model).values(), widened_product)
        lm.first_pass = None
        self._grid(f"{name} with fp32 products", lm, self._targets[::5])

    def _ready(
        self,
        name: str,
        model: tf.PreTrainedModel,
        small: SimpleNamespace,
        is_replayed: bool,
        workloads: bool = False,
    ) -> LanguageModel:
        lm = torch_language_model(model, small.lm.formatter)
        lm.first_pass.first_pass.calibrate()
        print(f"{name}, {model.num_parameters() / 1e9:.1f}B: {lm.engine.method}, {dict(lm.facts)}")
        print(f"  {lm.engine.batch_tokens:,} tokens a pass")
        for title, workload in WORKLOADS.items() if workloads else ():
            with self._measure() as usage:
                planned = planned_bytes(model, workload(lm))
            peak = f"peak {usage.peak_bytes / GIB:.1f} GiB, planned {planned / GIB:.1f}"
            print(f"  {title}: {usage.seconds:.2f} {self._unit}; {peak}")
        if is_replayed:
            small.answers.replay(lm)
        if self._extrapolate:
            self._extrapolate(layers_of(model))
        return lm

    def _grid(self, name: str, lm: LanguageModel, targets: Sequence[int]) -> tuple[list, list]:
        lm.engine.forget()
        passes: list[int] = []
        count: Callable[..., None] = lambda *call: passes.append(call[1][0].numel())  # noqa: E731
        with lm.model.get_input_embeddings().register_forward_hook(count), self._measure() as usage:
            answers = both_years(lm.first_pass or lm.engine, lm.formatter, targets)
        self.seconds[name] = usage.seconds
        print(
            f"  {name}, {len(targets)} targets: {usage.seconds:.1f} {self._unit}; {len(passes)} "
            f"passes, {sum(passes):,} tokens, peak {usage.peak_bytes / GIB:.1f} GiB; "
            f"{lm.torch_engine.unit_facts}"
        )
        return answers


def is_a_tie(small: LanguageModel, right: Reply, found: Reply) -> bool:
    """Whether the model all but prefers the other token, where two replies part."""
    rows = small.formatter.encode([Prompt(r.prompt + r.reply, True) for r in (right, found)])
    rows = [(*row, small.formatter.end_of_turn) for row in rows]
    at = shared_length(rows)
    [scores] = small.token_engine.score([Query(rows[0][:at], (rows[0][at], rows[1][at]))])
    return abs(scores[0] - scores[1]) < TIE


PARTS = ["grid", "gemma-3-27b", "qwen3.5-27b", "olmo-2-7b"]
RATIOS = [("qwen3.5-27b", "gemma-3-27b"), ("olmo-2-7b with fp32 products", "olmo-2-7b")]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["grid", *ARCHITECTURES], action="append")
    parser.add_argument("--small", type=Path, help=f"the folder of {SMOL}, if not to be fetched")
    parser.add_argument("--repeats", type=int, default=1, help="of the stand-in's grid")
    parser.add_argument("--toy", action="store_true", help="tiny sizes, which suit a CPU")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    if not options.small:
        from huggingface_hub import snapshot_download

        options.small = Path(snapshot_download(SMOL, allow_patterns=["*.json", "*.safetensors"]))
    bench, failed = Bench(options.small, options.toy, options.repeats), []
    for part in options.only or PARTS:
        try:
            bench.run(part)
        except Exception:  # The other parts still use the card's time well.
            traceback.print_exc()
            failed.append(part)
        gc.collect()
        torch.cuda.empty_cache()
    for slower, faster in RATIOS:
        if {slower, faster} <= bench.seconds.keys():
            ratio = bench.seconds[slower] / bench.seconds[faster]
            print(f"{slower} takes {ratio:.2f} times as long as {faster}")
    raise SystemExit(f"failed: {', '.join(failed)}" if failed else 0)
