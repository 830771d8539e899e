"""The GPU benchmark runs on a bare image, and the counts behind its estimates hold."""

import subprocess
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
import workloads
from large_models import random_model
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pretend_gpu import PretendGpus

from support import real_models
from whatyear.core.causal.das import Alignment
from whatyear.core.causal.settings import Search
from whatyear.core.engine.backends import BACKENDS
from whatyear.core.engine.backends.backend import LoadRequest
from whatyear.core.engine.interface import Query
from whatyear.core.engine.pytorch import decoding, engine
from whatyear.core.engine.torch_model import torch_language_model
from whatyear.core.models.anatomy import layers_of
from whatyear.core.models.formatter import ChatFormatter
from whatyear.core.models.loading import load_tokenizer

BENCH = Path(__file__).parents[2] / "bench"


def with_dependencies(*names):
    found, waiting = set(), list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found.add(name)
            needs = map(Requirement, requires(name) or ())
            waiting += [r.name for r in needs if not r.marker or r.marker.evaluate({"extra": ""})]
    return found


def bare_benchmark(*parts):
    """With nothing importable but torch, transformers, accelerate and what those need."""
    present = with_dependencies("torch", "transformers", "accelerate") | {"whatyear"}
    absent = [
        module
        for module, packages in packages_distributions().items()
        if present.isdisjoint(map(canonicalize_name, packages))
    ]
    assert {"polars", "peft", "ray", "tenacity"} <= set(absent)
    script = f"import runpy, sys; sys.modules.update(dict.fromkeys({absent})); "
    script += "runpy.run_path('gpu.py', run_name='__main__')"
    small = real_models.folder(real_models.SMOL_CHAT)
    options = ["--toy", f"--small={small}", *(f"--only={part}" for part in parts)]
    command = [sys.executable, "-c", script, *options]
    return subprocess.run(command, cwd=BENCH, capture_output=True, text=True)


def test_the_benchmark_runs_at_toy_size_on_a_bare_image():
    done = bare_benchmark("olmo-2-7b")
    assert done.returncode == 0, done.stderr
    assert "MEMIT on 16 years" in done.stdout and "times as long as olmo-2-7b" in done.stdout


@pytest.mark.long
def test_the_stand_in_gives_the_small_models_answers():
    done = bare_benchmark("grid")
    assert done.returncode == 0, done.stderr
    assert "not ties: 0 ACYs and 0 replies" in done.stdout


def pretend_model(name, **changes):
    formatter = ChatFormatter(load_tokenizer(real_models.folder(real_models.SMOL_CHAT)), chat=True)
    return torch_language_model(random_model(name, **changes), formatter)


@pytest.mark.parametrize(
    ("name", "least_share"), [("gemma-3-27b", 0.55), ("qwen3.5-27b", 0.45), ("olmo-2-7b", 0.4)]
)
def test_a_first_pass_spends_its_time_on_one_product_for_each_matrix(name, least_share):
    queries = [Query((1, 2, *divmod(row, 10), 5), (0,), normalise=False) for row in range(1000)]
    with PretendGpus(dry=True) as card:
        lm = pretend_model(name, num_hidden_layers=4)
        first_pass, tokens = lm.first_pass.first_pass, 2102
        first_pass.calibrate()
        with card.measure() as usage:
            first_pass.roughly(lambda: first_pass.score(queries))
    weights = sum(w.numel() for layer in layers_of(lm.model) for w in layer.parameters())
    assert usage.flops == pytest.approx(2 * weights * tokens, rel=0.02)
    assert usage.product_seconds > least_share * (usage.product_seconds + usage.traffic_seconds)
    assert sum(usage.waits.values()) == 1


def test_a_das_step_waits_for_the_card_only_at_its_ends():
    labels = {year: year >= 2024 for year in range(1950, 2100)}
    with PretendGpus(dry=True) as card:
        lm = pretend_model("gemma-3-27b", num_hidden_layers=8)
        alignment = Alignment(lm, workloads.PROBE, labels, Search(steps=2), [0])
        alignment.learn(0)
        with card.measure() as usage:
            alignment.learn(0)
    assert sum(usage.waits.values()) <= 12, usage.waits


@pytest.mark.parametrize(
    ("targets", "most_passes", "most_tokens"),
    [
        (range(2020, 2024), 30, 3800),
        pytest.param(range(1900, 2251), 150, 330_000, marks=pytest.mark.long),
    ],
    ids=["some", "all"],
)
def test_the_grids_passes_tokens_and_waits_as_a_gpu_would_run_it(
    targets, most_passes, most_tokens, monkeypatch
):
    for setting in (decoding._FREE_TOKENS, decoding._PAID_DRAFT_CHANCE):
        monkeypatch.setitem(setting, "cpu", setting["cuda"])
    passes, waits, on_host = [], [], engine.on_host
    monkeypatch.setattr(engine, "on_host", lambda values: waits.append(1) or on_host(values))
    folder = real_models.folder(real_models.SMOL_CHAT)
    # What a 27B model leaves room for on an 80 GB card.
    lm = BACKENDS["torch"].load(LoadRequest(folder, chat=True, batch_tokens=3400))
    waits.clear()
    lm.model.model.embed_tokens.register_forward_hook(
        lambda *call: passes.append(call[1][0].numel())
    )
    workloads.both_years(lm.engine, lm.formatter, targets)
    assert len(passes) <= most_passes and sum(passes) <= most_tokens
    assert len(waits) <= 2 * len(passes)
