"""Fine-tuning, against a plain loop on one example at a time."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from whatyear.core.corpus.synthetic import chats
from whatyear.core.engine.backends import load_language_model
from whatyear.core.engine.backends.backend import LoadRequest
from whatyear.core.updates.settings import Sft
from whatyear.core.updates.sft import trainer
from whatyear.core.updates.sft.examples import StoredExamples, examples_of, store_examples
from whatyear.core.updates.sft.processes import Training, fine_tune_in_processes

# Three steps, of which the last is short. At this rate, Adam's first steps are about 1e-3.
SETTINGS = Sft(batch=10, micro_batch=1, max_tokens=400, rate=1e-3)


def prepared(folder, home):
    lm = load_language_model(folder, chat=True)
    talks = [record["messages"] for record in list(chats(1987))[:23]]
    store_examples(examples_of(lm.formatter, talks, SETTINGS.max_tokens), home)
    return lm.model, StoredExamples(home)


def plainly_trained(folder, examples):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    optimiser = torch.optim.AdamW(model.parameters(), SETTINGS.rate, weight_decay=0)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, 3)
    order = np.random.default_rng([0, 0]).permutation(len(examples))
    for start in (0, 10, 20):
        own = [examples[index] for index in order[start : start + 10]]
        for example in own:
            tokens = torch.tensor([example["token"].tolist()])
            labels = tokens.masked_fill(~torch.tensor(example["spoken"].tolist()), -100)
            share = example["spoken"].sum() / sum(each["spoken"].sum() for each in own)
            (share * model(tokens, labels=labels).loss).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    return dict(model.named_parameters())


def assert_same_weights(found, expected):
    """Adam blows up rounding where a gradient is all but zero, so a few weights may differ."""
    assert found.keys() == expected.keys()
    errors = torch.cat([(found[name] - expected[name]).abs().flatten() for name in expected])
    assert errors.mean() < 1e-6 and (errors > 5e-5).float().mean() < 1e-3


@pytest.mark.parametrize(
    ("family", "is_packed"), [("olmo2", True), ("gemma3", True), ("qwen3_5", False)]
)
def test_packing_changes_no_weight(family, is_packed, tiny, tmp_path):
    model, examples = prepared(tiny(family), tmp_path)
    passes = []
    model.register_forward_hook(lambda *_: passes.append(1))
    found = trainer.fine_tune(model, examples, SETTINGS, tmp_path, lambda *_: None)
    assert_same_weights(found, plainly_trained(tiny(family), examples))
    assert (len(passes) < len(examples)) == is_packed


@pytest.mark.usefixtures("loopback_only")
@pytest.mark.parametrize(
    ("is_sharded", "rank"),
    [
        pytest.param(False, None, marks=pytest.mark.long),
        (True, None),
        pytest.param(False, 2, marks=pytest.mark.long),
    ],
    ids=["DDP", "FSDP", "LoRA"],
)
def test_two_processes_go_on_from_ones_checkpoint_to_its_weights(
    is_sharded, rank, tiny, tmp_path, monkeypatch
):
    folder, settings, losses = tiny("olmo2"), replace(SETTINGS, lora_rank=rank), {}

    def stop_in_the_second_step(step, _):
        if step:
            raise KeyboardInterrupt

    expected = trainer.fine_tune(*prepared(folder, tmp_path), settings, tmp_path, losses.setdefault)
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        trainer.fine_tune(*prepared(folder, tmp_path), settings, tmp_path, stop_in_the_second_step)
    request, resumed = LoadRequest(folder, chat=True, gpus=(0, 1)), {}
    training = Training(request, tmp_path, settings, tmp_path, is_sharded)
    assert_same_weights(fine_tune_in_processes(training, resumed.setdefault), expected)
    assert resumed == {step: pytest.approx(losses[step], abs=1e-4) for step in (1, 2)}


@pytest.mark.usefixtures("loopback_only")
def test_a_process_that_fails_gives_its_cause(tiny, tmp_path):
    request = LoadRequest(tiny("olmo2"), chat=True, gpus=(0, 1))
    with pytest.raises(RuntimeError, match=r"FileNotFoundError.*tokens\.bin"):
        fine_tune_in_processes(Training(request, tmp_path, SETTINGS, tmp_path, False), print)
