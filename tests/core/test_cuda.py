"""The GPU path: on real cards where there are enough, and otherwise on pretend ones."""

from contextlib import nullcontext

import pytest
import torch
from pretend_gpu import PretendGpus

import whatyear
from support.commands import whatyear_command
from whatyear.core.causal import das
from whatyear.core.engine.backends import BACKENDS
from whatyear.core.engine.backends.backend import LoadRequest
from whatyear.core.engine.pytorch.engine import TorchEngine
from whatyear.core.models import tensor_cores
from whatyear.core.probes.acy import measure_acy
from whatyear.core.probes.dcy import measure_dcy
from whatyear.core.process import model_work
from whatyear.core.protocol import AcyProbe, DcyProbe
from whatyear.jobs.tasks.experiment import EXPERIMENTS

ACY = {"acy": {"first": 2000, "last": 2049, "min_verb_mass": 0}}
BOTH = {**ACY, "dcy": {"max_tokens": 2, "questions": "What year is it?"}}
SETTINGS = {
    "years": BOTH,
    "grid": {**BOTH, "targets": 2010},
    "cutoffs": ACY,
    "dynamics": BOTH,
    "robustness": {**ACY, "frames": "During {year} there", "framings": []},
    "events": {},
    "recency": {"max_tokens": 2},
    "perplexity": {"text": "generated", "max_tokens": 4},
    "corpus": {**ACY, "corpora": {"news": "generated:news-2017"}, "sentences": "untrained"},
    "das": {**ACY, "layers": 1, "search": {"seeds": 1, "steps": 2, "pairs": 8}},
    "knockouts": {"years": "dcy", "year_prompts": 1},
    "reasoning": {"questions": 1, "stated_years": 2041},
    "audit": {"today": "2027-03-03", "kinds": "file names", "control_tasks": 1, "max_tokens": 2},
    "updates": {**BOTH, "targets": 2010, "judge_on": "development", "adapter": {"steps": 2}},
}


def cards(count=1):
    if torch.cuda.device_count() >= count:
        return nullcontext()
    if torch.cuda.is_available():
        pytest.skip("pretend cards cannot stand beside real ones")
    return PretendGpus(count)


@model_work()
def load(folder, device, gpus=1):
    request = LoadRequest(folder, chat=True, device=device, gpus=range(gpus))
    return BACKENDS["torch"].load(request)


@model_work()
def answers(lm, engine):
    asked = engine, lm.formatter, ["It is 1950.", "It is 2100."]
    probe = AcyProbe(first=1990, last=2049, min_verb_mass=0)
    years = [(a.year, a.status, a.hold) for a in measure_acy(*asked, probe, stop_early=True)]
    dcys = measure_dcy(*asked, DcyProbe(max_tokens=4))
    return years, [reply.reply for dcy in dcys for reply in dcy.replies]


@pytest.fixture(scope="module")
def on_a_cpu(tiny):
    lm = load(tiny("gemma3"), "cpu")
    return answers(lm, lm.engine)


@pytest.mark.parametrize(
    ("family", "dtype", "count"),
    [("gemma3", "bfloat16", 2), ("qwen3_5", "bfloat16", 1), ("olmo2", "float32", 1)],
)
def test_both_products_give_the_years_and_replies_of_a_cpu(family, dtype, count, tiny, tmp_path):
    save_changed(tiny(family), tmp_path, lambda model: model.to(getattr(torch, dtype)))
    expected = answers(lm := load(tmp_path, "cpu"), lm.engine)
    with cards(count):
        lm = load(tmp_path, "cuda", count)
        assert answers(lm, lm.engine) == answers(lm, lm.first_pass) == expected
    assert (lm.facts["product"], lm.facts["fallbacks"]) == ("two bf16 terms", [])
    assert 0 < lm.facts["first_pass"]["redone"] < lm.facts["first_pass"]["decisions"] / 2


def save_changed(source, folder, change):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    with torch.no_grad():
        change(model := AutoModelForCausalLM.from_pretrained(source))
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(source).save_pretrained(folder)


def test_activations_beyond_the_range_of_fp16_keep_the_first_pass(on_a_cpu, tiny, tmp_path):
    def with_huge_activations(model):
        for layer in model.model.layers:  # Powers of two change no output.
            layer.mlp.up_proj.weight *= 2**10
            layer.pre_feedforward_layernorm.weight.add_(1).mul_(2**8).sub_(1)
            layer.mlp.gate_proj.weight /= 2**8
            layer.mlp.down_proj.weight /= 2**18

    save_changed(tiny("gemma3"), tmp_path, with_huge_activations)
    with cards():
        lm = load(tmp_path, "cuda")
        assert answers(lm, lm.first_pass) == on_a_cpu
    assert not lm.facts["fallbacks"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda values: values.bfloat16().half(), None),
        (lambda values: values.to(torch.float8_e5m2).half(), "nats off the exact products"),
        (lambda values: values * 1e9, "NaN or infinity"),
    ],
    ids=["coarser", "far off", "overflowing"],
)
def test_a_first_pass_worse_than_at_load_widens_its_band_or_gives_up(
    spoil, cause, on_a_cpu, tiny, monkeypatch
):
    with cards():
        lm, usual = load(tiny("gemma3"), "cuda"), tensor_cores._in_fp16
        lm.first_pass.first_pass.calibrate()
        band = lm.first_pass.first_pass.band
        monkeypatch.setattr(tensor_cores, "_in_fp16", lambda *given: spoil(usual(*given)))
        assert answers(lm, lm.first_pass) == on_a_cpu
    if cause:
        [fallback] = lm.facts["fallbacks"]
        assert cause in fallback
    else:
        assert lm.facts["first_pass"]["band"] > band


def test_a_product_that_loses_bits_is_rejected_and_status_says_so(tiny, tmp_path, monkeypatch):
    config = {"experiment": "years", "models": str(tiny("gemma3")), "device": "cuda", **BOTH}
    usual = tensor_cores._multiply
    monkeypatch.setattr(tensor_cores, "_split", lambda values: (values.bfloat16(),) * 2)
    monkeypatch.setattr(tensor_cores, "_multiply", lambda *given: usual(*given) * 0)
    with cards():
        [engine] = whatyear.run(config, out=tmp_path).progress.engines
    assert (engine.runner, engine.product) == ("prefix tree", "fp32") and engine.error < 1e-3
    assert "lost precision" in engine.fallbacks[0]
    assert "precision" in whatyear_command("status", tmp_path).stdout


@pytest.mark.parametrize(("family", "count"), [("qwen3_5", 1), ("gemma3", 2)])
def test_every_experiment_runs(family, count, tiny, tmp_path, monkeypatch):
    def with_short_replies(engine, replies, how):  # A random model never ends a reply.
        decode(engine, replies, how._replace(max_tokens=min(2, how.max_tokens)))

    decode = TorchEngine.decode
    monkeypatch.setattr(TorchEngine, "decode", with_short_replies)
    labels = {year: year >= 2000 for year in range(1960, 2040)}  # Nor does its tense ever turn.
    monkeypatch.setattr(das, "tense_labels", lambda *_: labels)
    assert SETTINGS.keys() == set(EXPERIMENTS.shipped)
    parts = {name: {"experiment": name, **settings} for name, settings in SETTINGS.items()}
    parts["updates"] |= {"methods": ["rome", "adapter"], "rome": {"layers": [1], "steps": 2}}
    if count == 1:  # On more, SFT starts processes of its own, which see no pretend card.
        parts["updates"]["methods"].append("sft-control")
        sft = {"examples": 4, "batch": 4, "max_tokens": 64}
        parts["updates"] |= {"sft_data": "generated:chats-2023", "sft": sft}
    config = {"models": str(tiny(family)), "device": "cuda", "workers": 1}
    with cards(count):
        study = config | {"gpus_per_worker": count, "experiments": list(parts.values())}
        progress = whatyear.run(study, out=tmp_path).progress
    assert not progress.failures, progress.failures[0].log.read_text()
    assert {engine.product for engine in progress.engines} == {"two bf16 terms"}
