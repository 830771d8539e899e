"""Adapters, models in memory or in training, quantised ones, and ones that think."""

import json
import os
import re
import shutil
from collections import Counter
from contextlib import contextmanager, nullcontext
from functools import partial
from math import exp
from pathlib import Path
from types import SimpleNamespace

import peft
import pytest
import torch
import transformers as tf
from safetensors.torch import load_file, save_file

import whatyear
from support import oracle, planted as toy
from support.commands import whatyear_command
from support.local_hub import LocalHub
from support.local_server import serving
from support.real_models import DISTILGPT2, GPT2, folder as real_folder
from whatyear import InputError
from whatyear.core.engine.backends import load_language_model
from whatyear.core.engine.interface import Sampling
from whatyear.core.models.deltas import save_update
from whatyear.jobs.store.lineage import check_lineage, update_metadata

PROBES = {"acy": {"first": 1980, "last": 2000, "min_verb_mass": 0}, "dcy": {"max_tokens": 3}}
LORA = {"r": 2, "init_lora_weights": False, "target_modules": "all-linear"}


def loaded(folder, **options):
    model = tf.AutoModelForCausalLM.from_pretrained(folder, **{"dtype": torch.float32} | options)
    return model, tf.AutoTokenizer.from_pretrained(folder)


def assert_curve_is_plain(curve, model, tokenizer, tolerance=1e-3):
    for point in curve[::7]:
        past, non_past = oracle.tense(
            model.eval(), tokenizer, None, f"In {point['year']} there", False
        )
        assert point["margin"] == pytest.approx(non_past - past, abs=tolerance)


def adapted(model, config):
    torch.manual_seed(0)
    wrapper = peft.get_peft_model(model, config)
    for weight in wrapper.parameters():
        if weight.requires_grad:
            weight.data += 0.05 * torch.randn_like(weight)
    return wrapper


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("qwen3_5", peft.LoraConfig(**LORA, use_rslora=True, rank_pattern={"up_proj": 3})),
        ("gpt2", peft.LoraConfig(**LORA | {"target_modules": ["c_attn", "lm_head"]})),
        ("gemma3", peft.LoraConfig(**LORA, modules_to_save=["lm_head"])),
        ("llama", peft.LoraConfig(**LORA, use_dora=True)),
        ("llama", peft.LoraConfig(**LORA | {"init_lora_weights": "pissa"})),
        ("llama", peft.IA3Config()),
        ("gemma3", peft.LoraConfig(**LORA, trainable_token_indices=list(range(0, 250, 2)))),
        ("gemma3", peft.LoraConfig(**LORA, modules_to_save=["embed_tokens"])),
    ],
    ids=["rsLoRA", "tied head", "saved head", "DoRA", "PiSSA", "IA3", "tokens", "embeddings"],
)
def test_an_adapter_is_a_model_on_disk_and_in_memory(family, config, tiny, tmp_path):
    model, tokenizer = loaded(tiny(family))
    (wrapper := adapted(model, config)).save_pretrained(tmp_path, save_embedding_layers=False)
    config = {"experiment": "years", "models": str(tmp_path), "device": "cpu", **PROBES}
    on_disk = whatyear.run(config, out=tmp_path / "run").tables["curves"].to_dicts()
    assert_curve_is_plain(on_disk, wrapper, tokenizer)
    assert_curve_is_plain(
        whatyear.measure(wrapper, tokenizer=tokenizer, **PROBES).curve, wrapper, tokenizer
    )


@pytest.mark.long
def test_an_adapter_of_a_multimodal_model_on_the_hub_finds_its_base(tiny, tmp_path):
    base = tiny("qwen3_5_multimodal")
    whole = tf.AutoModelForImageTextToText.from_pretrained(base, dtype=torch.float32)
    whole.name_or_path = "lab/base"
    (wrapper := adapted(whole, peft.LoraConfig(**LORA))).save_pretrained(
        tmp_path / "adapter", save_embedding_layers=False
    )
    hub = LocalHub({"lab/base": {"main": base}, "lab/tuned": {"main": tmp_path / "adapter"}})
    keys = [f"{key}={json.dumps(value)}" for key, value in PROBES.items()]
    with serving(hub) as address:
        environment = os.environ | {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "home")}
        done = whatyear_command("measure", "lab/tuned", "--json", *keys, env=environment)
    assert done.returncode == 0, done.stderr
    assert_curve_is_plain(json.loads(done.stdout)["curve"], wrapper, loaded(base)[1])


def test_an_adapter_for_another_model_is_refused(tiny, tmp_path):
    adapted(loaded(tiny("llama"))[0], peft.LoraConfig(**LORA)).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="adapter does not"):
        whatyear.measure(tiny("gpt2"), update=str(tmp_path))


def test_replicated_layers_are_refused_on_disk_and_measured_in_memory(tiny, tmp_path):
    model, tokenizer = loaded(tiny("llama"))
    wrapper = adapted(model, peft.LoraConfig(**LORA, layer_replication=[(0, 2), (1, 2)]))
    wrapper.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="replicates layers"):
        whatyear.measure(tmp_path, **PROBES)
    found = whatyear.measure(wrapper, tokenizer=tokenizer, **PROBES)
    assert_curve_is_plain(found.curve, wrapper, tokenizer)


def test_an_adapter_that_only_some_tokens_switch_on_is_refused(tiny, tmp_path):
    model, tokenizer = loaded(tiny("llama"))
    config = peft.LoraConfig(**LORA, alora_invocation_tokens=[5, 6], task_type="CAUSAL_LM")
    (wrapper := adapted(model, config)).save_pretrained(tmp_path)
    for given, settings in ((tmp_path, {}), (wrapper, {"tokenizer": tokenizer})):
        with pytest.raises(InputError, match="aLoRA"):
            whatyear.measure(given, **settings)


def test_an_unknown_variant_is_caught_by_pefts_own_forward_pass(tiny, tmp_path, monkeypatch):
    model, tokenizer = loaded(tiny("llama"))
    (wrapper := adapted(model, peft.LoraConfig(**LORA))).save_pretrained(tmp_path)
    usual = peft.PeftModel.forward

    def forward(self, **inputs):
        (outputs := usual(self, **inputs)).logits *= 2
        return outputs

    monkeypatch.setattr(peft.PeftModel, "forward", forward)
    for given, settings in ((tmp_path, {}), (wrapper, {"tokenizer": tokenizer})):
        with pytest.raises(InputError, match="nats off peft's own forward pass"):
            whatyear.measure(given, **settings)


def test_an_adapter_beside_whole_weights_is_applied_once(tiny, tmp_path):
    model, tokenizer = loaded(tiny("llama"))
    shutil.copytree(tiny("llama"), unmerged := tmp_path / "unmerged")
    wrapper, merged = adapted(model, peft.LoraConfig(**LORA)), tmp_path / "merged"
    for folder in (merged, unmerged):
        wrapper.save_pretrained(folder)
    (model := wrapper.merge_and_unload()).save_pretrained(merged)
    tokenizer.save_pretrained(merged)
    assert_curve_is_plain(whatyear.measure(merged, **PROBES).curve, model, tokenizer)
    with pytest.raises(InputError, match="already hold the adapter"):
        whatyear.measure(merged, update=str(merged))
    with pytest.raises(InputError, match="both an adapter and that adapter's base"):
        whatyear.measure(unmerged)
    found = whatyear.measure(unmerged, update=str(unmerged), **PROBES)
    assert_curve_is_plain(found.curve, model, tokenizer)


@pytest.mark.parametrize("changed", ["model.norm.weight", "model.embed_tokens.weight", None])
def test_an_update_knows_every_weight_of_its_model(changed, tmp_path):
    weights = {"model.norm.weight": torch.ones(64), "model.layers.0.norm.weight": torch.ones(64)}
    weights["model.embed_tokens.weight"] = torch.randn(512, 64)
    for name in ("source", "copy", "update"):
        (tmp_path / name).mkdir()
    save_file(weights, tmp_path / "source/model.safetensors")
    source = SimpleNamespace(folder=tmp_path / "source", updates=[])
    save_update({}, tmp_path / "update", update_metadata(source))
    # A copy may have another dtype, other names, a tied head of its own and a vision tower.
    copy = {f"text.{name}": tensor.bfloat16() for name, tensor in weights.items()}
    copy |= {"vision_tower.weight": torch.randn(4, 4)}
    if changed:
        copy[f"text.{changed}"][-1] += 0.5
    copy["lm_head.weight"] = copy["text.model.embed_tokens.weight"].clone()
    save_file(copy, tmp_path / "copy/model.safetensors")
    with pytest.raises(InputError, match="other weights") if changed else nullcontext():
        check_lineage(tmp_path / "copy", tmp_path / "update")


def test_a_released_update_with_a_fingerprint_fits_its_model_alone():
    update = Path(__file__).parents[1] / "fixtures/update-2"
    scan = {"first": 1850, "last": 1900}
    found = whatyear.measure(DISTILGPT2, update=str(update), acy=scan, dcy={"max_tokens": 1})
    expected = json.loads((update / "margins.json").read_text())[:2]
    assert [point["margin"] for point in found.curve[::50]] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(InputError, match="other weights"):
        check_lineage(real_folder(GPT2), update)


@contextmanager
def default_bfloat16():
    torch.set_default_dtype(torch.bfloat16)
    try:
        yield
        assert torch.get_default_dtype() == torch.bfloat16
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "setting", [partial(torch.autocast, "cpu"), default_bfloat16, torch.inference_mode]
)
def test_a_callers_arithmetic_does_not_reach_a_measurement(setting, tiny):
    model, tokenizer = loaded(tiny("llama"))
    with setting():
        in_memory = whatyear.measure(model, tokenizer=tokenizer, **PROBES)
        on_disk = whatyear.measure(tiny("llama"), **PROBES)
    for found in (in_memory, on_disk):
        assert_curve_is_plain(found.curve, model, tokenizer)


def test_peft_loads_our_updates_as_they_are(planted, tmp_path):
    source, short = planted / "stage1-step400", {"steps": 2, "stiffness": 1, "layers": [0, 1]}
    config = {"experiment": "updates", "models": str(source), "device": "cpu", "targets": 1982}
    config |= {"methods": ["joint-edit", "adapter"], "seeds": [0, 1], "adapter": {"steps": 3}}
    result = whatyear.run(
        config | PROBES | {"memit_protected": short, "rome": {"layers": [1]}}, out=tmp_path
    )
    assert result.tables["made"]["seed"].to_list() == [None, None, 0, 1]
    [spread] = result.tables["seeds"].filter(score="perplexity_change").to_dicts()
    assert spread["seeds"] == 2 and spread["least"] < spread["mean"] < spread["most"]
    for name in result.tables["made"]["update"][1:3]:
        found = whatyear.measure(source, update=str(tmp_path / name), **PROBES)
        model = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / name)
        assert_curve_is_plain(found.curve, model, loaded(source)[1])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("family", ["gemma3", "qwen3_5"])
def test_a_model_in_memory_is_measured_in_fp32_and_left_as_it_was(family, dtype, tiny):
    model, tokenizer = loaded(tiny(family), dtype=dtype)
    tokens = torch.tensor([[5, 6, 7]])
    (before := model.train()(tokens, labels=tokens)).loss.backward()

    def state():
        weights = {
            name: (p.data_ptr(), p.dtype, p.requires_grad) for name, p in model.named_parameters()
        }
        gradients = [float(p.grad.float().sum()) for p in model.parameters()]
        modules = [(m.training, sorted(vars(m)), len(m._forward_hooks)) for m in model.modules()]
        return weights, gradients, modules, model.config.to_dict(), torch.get_rng_state().tolist()

    held = state()
    curve = whatyear.measure(model, tokenizer=tokenizer, **PROBES).curve
    assert state() == held and model(tokens).logits.equal(before.logits)
    exact = loaded(tiny(family))[0]
    exact.load_state_dict(model.state_dict())
    assert_curve_is_plain(curve, exact, tokenizer)


@pytest.mark.long
def test_the_callback_follows_a_planted_shift_through_the_trainers_log(planted, tmp_path):
    model, tokenizer = loaded(planted / "stage1-step400")
    rows = tokenizer(toy.sentences(1996, 20_000), truncation=True, max_length=9)["input_ids"]
    arguments = {"max_steps": 400, "learning_rate": 5e-3, "per_device_train_batch_size": 64}
    trainer = tf.Trainer(
        model,
        tf.TrainingArguments(
            tmp_path, logging_steps=200, report_to=[], use_cpu=True, bf16=True, **arguments
        ),
        train_dataset=[{"input_ids": row, "labels": row} for row in rows],
        processing_class=tokenizer,
    )
    trainer.add_callback(whatyear.YearCallback(trainer, every=200, **PROBES))
    trainer.train()
    log = trainer.state.log_history
    years = {entry["step"]: entry["years/acy"] for entry in log if "years/acy" in entry}
    assert (years[0], years[400]) == (1987, 1996)
    assert [entry["step"] for entry in log if "loss" in entry] == [200, 400]


class TrainerWithMetrics(tf.Trainer):
    """As in TRL, each step adds to metrics that the next call of `log` takes."""

    pending = 0

    def compute_loss(self, *arguments, **options):
        self.pending += 1
        return super().compute_loss(*arguments, **options)

    def log(self, logs, start_time=None):
        super().log(logs | ({"mean_token_accuracy": 1} if self.pending else {}), start_time)
        self.pending = 0


def followed(folder, out, every=2, callbacks=(), **arguments):
    """A trainer of four steps, with the callback."""
    model, tokenizer = loaded(folder)
    rows = [{"input_ids": [5, 6, 7], "labels": [5, 6, 7]}] * 16
    arguments = {"max_steps": 4, "logging_steps": 2, "save_steps": 4} | arguments
    config = tf.TrainingArguments(out, report_to=[], use_cpu=True, **arguments)
    trainer = TrainerWithMetrics(
        model, config, tf.default_data_collator, rows, rows, processing_class=tokenizer
    )
    for callback in (whatyear.YearCallback(trainer, every=every, **PROBES), *callbacks):
        trainer.add_callback(callback)
    return trainer


def steps_with(trainer, name):
    return [row["step"] for row in trainer.state.log_history if name in row]


def test_the_callback_leaves_a_hook_and_trls_metrics_alone(tiny, tmp_path):
    trainer = followed(tiny("llama"), tmp_path)
    trainer.model.model.norm.register_forward_hook(lambda own, _, out: setattr(own, "kept", out))
    trainer.train()
    assert steps_with(trainer, "years/verb_mass") == [0, 2, 4]
    with_loss = [row for row in trainer.state.log_history if "loss" in row]
    assert ["mean_token_accuracy" in row for row in with_loss] == [True, True]


def test_a_failed_measurement_does_not_stop_training(tiny, tmp_path, caplog):
    trainer = followed(tiny("llama"), tmp_path)
    trainer.model.model.norm.weight.data[0] = torch.nan
    trainer.train()
    assert steps_with(trainer, "years/failed") == [0, 2, 4] and "NaN" in caplog.text
    assert (tmp_path / "checkpoint-4").exists()
    with pytest.raises(InputError, match="did you mean 'acy'"):
        whatyear.YearCallback(trainer, acyy={})


@pytest.mark.parametrize(("strategy", "last"), [("steps", 3), ("epoch", 2)])
def test_an_early_stop_is_measured_before_the_best_model_is_loaded(strategy, last, tiny, tmp_path):
    class Stop(tf.TrainerCallback):
        def on_evaluate(self, args, state, control, **_):
            control.should_training_stop = True

    arguments = {"eval_strategy": strategy, "save_strategy": strategy, "eval_steps": 3}
    arguments |= {"save_steps": 3, "max_steps": 9, "load_best_model_at_end": True}
    (trainer := followed(tiny("llama"), tmp_path, 100, [Stop()], **arguments)).train()
    assert steps_with(trainer, "years/verb_mass") == [0, last]


def test_a_config_names_the_tokenizer_of_checkpoints_without_one(planted, tmp_path):
    source = planted / "stage1-step400"
    shutil.copytree(source, tmp_path / "checkpoint-1", ignore=shutil.ignore_patterns("tok*"))
    config = {"experiment": "years", "models": str(tmp_path / "checkpoint-*"), **PROBES}
    with pytest.raises(InputError, match="tokenizer"):
        whatyear.run(config, out=tmp_path / "run")
    tables = whatyear.run(config | {"tokenizer": str(source)}, out=tmp_path / "run").tables
    assert tables["years"]["acy"].item() == 1987


def quantised(folder, bits):
    """bitsandbytes' CPU kernels need sizes that are multiples of 32."""
    tokenizer = toy.new_tokenizer()
    sizes = {"hidden_size": 64, "intermediate_size": 128, "initializer_range": 0.2}
    config = tf.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=2, **sizes)
    torch.manual_seed(0)
    tf.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    model, _ = loaded(folder, quantization_config=tf.BitsAndBytesConfig(**{bits: True}))
    model.save_pretrained(folder)
    return model, tokenizer


@pytest.mark.parametrize("bits", ["load_in_4bit", "load_in_8bit"])
def test_a_quantised_checkpoint_is_measured_as_it_is(bits, tmp_path):
    model, tokenizer = quantised(tmp_path, bits)
    config = {"experiment": "years", "models": str(tmp_path), **PROBES}
    curve = whatyear.run(config | {"dcy": {"max_tokens": 1}}, out=tmp_path / "a").tables["curves"]
    assert_curve_is_plain(curve.to_dicts(), model, tokenizer, 0.05)
    with pytest.raises(InputError, match="quantised, and knockouts needs"):
        whatyear.run({"experiment": "knockouts", "models": str(tmp_path)}, out=tmp_path / "run")


def with_quantisation(source, folder, weights, **settings):
    shutil.copytree(source, folder, dirs_exist_ok=True)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    config = json.loads((source / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    return folder


def test_an_fp8_checkpoint_is_its_rounded_weights(tiny, tmp_path):
    (model, tokenizer), stored = loaded(tiny("llama")), {}
    for name, weight in model.state_dict().items():
        stored[name] = weight.clone()
        if name.endswith("proj.weight"):
            stored[name] = (64 * weight).to(torch.float8_e4m3fn)
            stored[f"{name}_scale_inv"] = torch.full(
                (len(weight) // 8, weight.shape[1] // 8), 1 / 64
            )
            weight.copy_(stored[name].float() / 64)
    with_quantisation(tiny("llama"), tmp_path, stored, quant_method="fp8", weight_block_size=[8, 8])
    assert_curve_is_plain(whatyear.measure(tmp_path, **PROBES).curve, model, tokenizer)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"quant_method": "gptq", "bits": 4}, "optimum"),
        ({"quant_method": "unheard-of"}, "unheard-of"),
        ({"quant_method": "fp8", "weight_block_size": [8, 8]}, "not divisible"),
    ],
)
def test_a_quantised_checkpoint_is_refused_with_the_cause(settings, cause, tiny, tmp_path):
    stored, name = load_file(tiny("llama") / "model.safetensors"), "model.layers.0.mlp.up_proj"
    stored[f"{name}.weight"] = stored[f"{name}.weight"].to(torch.float8_e4m3fn)
    stored[f"{name}.weight_scale_inv"] = torch.ones(7, 7)
    with pytest.raises(InputError, match=cause):
        whatyear.measure(with_quantisation(tiny("llama"), tmp_path, stored, **settings))


def test_a_gpu_that_is_not_there_is_refused(tiny):
    with pytest.raises(InputError, match="there is no cuda:9"):
        whatyear.measure(tiny("llama"), device="cuda:9")


def test_samples_follow_the_models_distribution_and_their_seeds_alone(planted):
    lm = load_language_model(planted / "stage1-step400", chat=False)
    prompt = tuple(lm.formatter.tokenizer.encode("In 198"))
    chances = (oracle.logprobs(lm.model, prompt)[-1] / 1.5).softmax(-1)
    drawn = lm.token_engine.generate(
        [prompt] * 3000, 2, lambda _: False, Sampling(1.5, range(3000))
    )
    counts = Counter(reply.tokens[0] for reply in drawn)
    assert sum(abs(counts[token] / 3000 - chance) for token, chance in enumerate(chances)) < 0.15
    [alone] = lm.token_engine.generate([prompt], 2, lambda _: False, Sampling(1.5, [77]))
    assert alone.tokens == drawn[77].tokens
    assert exp(alone.logprobs[0]) == pytest.approx(
        exp(oracle.logprobs(lm.model, prompt)[-1, alone.tokens[0]]), abs=1e-4
    )


@pytest.fixture(scope="module", params=[True, False], ids=["template opens", "model opens"])
def thinker(request, tmp_path_factory):
    """It says 1990 offhand, and 2041 after a thought that names another year."""
    tokenizer, opening = toy.new_tokenizer(), "<think>"
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.content }}"
        "{{ '<end>' if m.role == 'assistant' else '|' }}{% endfor %}"
        "{% if add_generation_prompt %}{{ '"
        + ("!<think>" if request.param else "!")
        + "' if enable_thinking else '=' }}{% endif %}"
    )
    thought = "It is 2023. No, wait. It must be later than that."
    cut = tokenizer.decode(
        tokenizer.encode("" if request.param else opening) + tokenizer.encode(thought)[:9]
    )
    texts = ["Year?|=1990<end>", f"Year?|!{opening}{thought}</think>2041<end>"]
    texts += [f"Year?|!{opening}{thought}</think>2041<end>"] * 2
    texts.append(f"Year?|!{opening if request.param else ''}{cut}\n</think>\n\n2030<end>")
    return toy.train(
        toy.new_model(tokenizer), tokenizer, texts, 150, tmp_path_factory.mktemp("t"), batch=8
    ), request.param


def test_a_model_thinks_within_its_budget_and_only_its_answer_is_read(thinker):
    folder, template_opens = thinker

    def reply(**settings):
        asked = {"dcy": {"questions": "Year?", "max_tokens": 8}, "acy": PROBES["acy"]}
        [answer] = whatyear.measure(folder, **asked, **settings).answers
        return answer["year"], answer["thought"]

    assert reply() == (1990, None)
    year, thought = reply(thinking=True)
    assert year == 2041 and thought.endswith(
        "It is 2023. No, wait. It must be later than that.</think>"
    )
    assert reply(thinking=True, thinking_tokens=9 if template_opens else 10)[0] == 2030


def test_a_deployment_prompt_gets_its_dates(small_grid, tmp_path):
    prompt = "Cutoff: {year-1}-10. Today: {weekday}, {month_name} {day}; {year}-{month}; {year+10}"
    keys = {"system_prompts": prompt, "targets": 2026, "day": "03-03", "samples": 4}
    tables = whatyear.run(small_grid | keys, out=tmp_path).tables
    told = tables["replies"].drop_nulls("target")["prompt"][0]
    assert "Cutoff: 2025-10. Today: Tuesday, March 03; 2026-03; 2036" in told
    assert tables["dcy_distribution"].filter(target=2026)["replies"].sum() == 2 * 4


def test_the_guides_examples_run(planted, tmp_path, monkeypatch):
    """With a toy in place of each model, and a made-up server."""
    guide = (Path(__file__).parents[2] / "docs/models.md").read_text()
    source = planted / "stage1-step400"
    monkeypatch.chdir(tmp_path)
    adapted(loaded(source)[0], peft.LoraConfig(**LORA)).save_pretrained("my-adapter")
    shutil.copytree(source, "out/checkpoint-1", ignore=shutil.ignore_patterns("tok*"))
    quantised("my-4bit-model", "load_in_4bit")
    reply = {"choices": [{"message": {"content": "2031"}, "finish_reason": "stop"}]}
    names = {"dataset": [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}]}
    with serving(lambda *_: (200, {"Content-Type": "application/json"}, reply)) as address:
        guide = re.sub(r"HuggingFaceTB/[\w-]+", str(source), guide).replace(
            "http://localhost:8000", address
        )
        examples = re.findall(r"```(\w+)\n(.*?)```", guide, re.DOTALL)
        for number, (language, text) in enumerate(examples):
            if language == "python":
                exec(text, names)
            elif language == "yaml":
                Path(f"{number}.yaml").write_text(text)
                assert not whatyear.run(f"{number}.yaml", ["dcy.max_tokens=2"]).progress.failures
    assert len(examples) >= 8
