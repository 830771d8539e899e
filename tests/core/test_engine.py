import re
from functools import cache, wraps

import pytest
import torch
from hypothesis import given, settings, strategies as st
from transformers import AutoModelForCausalLM, BertConfig, BertLMHeadModel
from transformers.models.qwen3_5 import modeling_qwen3_5

from support import oracle, tiny_models
from whatyear.core.engine.interface import Query
from whatyear.core.engine.pytorch.decoding import Decoding, Reply
from whatyear.core.engine.pytorch.engine import TorchEngine, _greedy
from whatyear.core.engine.pytorch.fork import ForkRunner
from whatyear.core.engine.pytorch.head import LinearHead
from whatyear.core.engine.pytorch.setup import build_engine
from whatyear.core.engine.pytorch.tree import TreeRunner
from whatyear.core.errors import InputError
from whatyear.core.models.loading import load_model
from whatyear.core.models.shape import CACHE_RATIO

VOCABULARY = 40
EVERY_TOKEN = tuple(range(VOCABULARY))
SAMPLES = [tuple((7 * row + at * at) % VOCABULARY for at in range(12)) for row in range(30)]


@cache
def toy(family):
    return tiny_models.build(family, VOCABULARY)


@st.composite
def prompt_sets(draw):
    """Each prompt grows from part of an earlier one, so duplicates and prefixes are common."""
    words = st.lists(st.integers(0, 3), max_size=2 * tiny_models.WINDOW).map(tuple)
    prompts = [(1, *draw(words))]
    for _ in range(draw(st.integers(0, 7))):
        parent = draw(st.sampled_from(prompts))
        prompts.append(parent[: draw(st.integers(0, len(parent)))] + draw(words) or parent)
    return prompts


batch_sizes = st.sampled_from([1, 5, 24, 1024])


def engine_on(runner, model, batch_tokens):
    return TorchEngine(runner(model, LinearHead(model)), batch_tokens)


def assert_scores_are_plain(engine, model, prompts, tolerance=1e-4):
    found = engine.score([Query(prompt, EVERY_TOKEN) for prompt in prompts])
    expected = torch.stack([oracle.logprobs(model, prompt)[-1] for prompt in prompts])
    torch.testing.assert_close(torch.tensor(found), expected, atol=tolerance, rtol=0)


@cache
def checked_engine(family):
    return build_engine(toy(family), SAMPLES[0])


@pytest.mark.parametrize(("family", "method"), tiny_models.METHODS.items())
def test_the_fastest_exact_method_is_chosen(family, method):
    assert checked_engine(family).method == method


@pytest.mark.parametrize("family", tiny_models.METHODS)
@settings(max_examples=15)
@given(prompts=prompt_sets(), split=st.integers(0, 8), batch_tokens=batch_sizes)
def test_scores_equal_plain_transformers(family, prompts, split, batch_tokens):
    engine = checked_engine(family)
    engine.forget()
    engine.batch_tokens = batch_tokens
    # The second call meets the prefixes that the first has left.
    for some in (prompts[: split + 1], prompts):
        assert_scores_are_plain(engine, toy(family), some)


@pytest.mark.parametrize("family", tiny_models.METHODS)
@settings(max_examples=8)
@given(prompts=prompt_sets(), batch_tokens=batch_sizes)
def test_greedy_text_equals_plain_transformers(family, prompts, batch_tokens):
    engine = checked_engine(family)
    engine.batch_tokens = batch_tokens
    assert_scores_are_plain(engine, toy(family), prompts[:2])
    generations = engine.generate(prompts, 6, lambda tokens: tokens[-1] % 5 == 0)
    for prompt, (tokens, logprobs) in zip(prompts, generations, strict=True):
        whole = oracle.greedy(toy(family), prompt, 6)
        assert tokens == whole[: next((i + 1 for i, t in enumerate(whole) if t % 5 == 0), 6)]
        plain = oracle.logprobs(toy(family), prompt + tokens)[len(prompt) - 1 : -1].amax(-1)
        assert logprobs == pytest.approx(plain.tolist(), abs=1e-4)


@pytest.mark.parametrize("family", ["gemma3", "olmo3", "qwen3_5"])
@settings(max_examples=10)
@given(prompts=prompt_sets())
def test_the_fork_is_exact_past_a_sliding_window_and_on_recurrent_layers(family, prompts):
    assert_scores_are_plain(engine_on(ForkRunner, toy(family), 64), toy(family), prompts)


@pytest.mark.parametrize("family", ["gemma3", "qwen3_5"])
def test_a_wide_tree_is_exact(family):
    prompts = [(1, 2, 3, *map(int, str(year)), 11) for year in range(1850, 2100)]
    assert_scores_are_plain(engine_on(TreeRunner, toy(family), 300), toy(family), prompts)


def test_linear_attention_is_exact_after_a_long_prompt():
    stem = tuple(at * at % 37 for at in range(1500))
    prompts = [stem + ending for ending in ((1,), (1, 2, 3), (2, 2))] + [(3, *stem[:200])]
    assert_scores_are_plain(engine_on(TreeRunner, toy("qwen3_5"), 512), toy("qwen3_5"), prompts)


def test_replies_to_one_long_prompt_are_decoded_together():
    model = tiny_models.build("llama", VOCABULARY)
    passes, prompts = count_tokens(model), [(1,) * 500 + (token,) for token in range(30)]
    engine_on(TreeRunner, model, 1024).generate(prompts, 3, lambda _: False)
    assert passes[0] == 530 and len(passes) <= 3


@pytest.mark.parametrize("family", ["gemma3", "qwen3_5"])
def test_prompts_larger_than_the_cache_are_computed_once_and_in_chunks(family):
    model = tiny_models.build(family, VOCABULARY)
    stems = [tuple((start + at * at) % 37 for at in range(400)) for start in (1, 2)]
    prompts = [(*stem, token, 5) for stem in stems for token in range(20)]
    expected = [oracle.greedy(model, prompt, 3) for prompt in prompts[::13]]
    engine, passes = engine_on(TreeRunner, model, 32), count_tokens(model)
    scores = engine.score([Query(prompt, EVERY_TOKEN) for prompt in prompts])
    assert max(passes) < 40 and sum(passes) < 2 * 400 + 40 * 2 + 70
    passes.clear()
    replies = engine.generate(prompts, 3, lambda _: False)
    assert max(passes) < 40 and sum(passes) < 2 * 400 + 40 * 6 and len(passes) < 50
    assert [reply.tokens for reply in replies[::13]] == expected
    for prompt, found in list(zip(prompts, scores, strict=True))[::13]:
        assert found == pytest.approx(oracle.logprobs(model, prompt)[-1].tolist(), abs=1e-4)


def test_a_reply_like_an_earlier_one_takes_few_passes():
    model = tiny_models.build("llama", VOCABULARY)
    # Without attention, a reply depends on the last token alone, and soon repeats itself.
    for layer in model.model.layers:
        layer.self_attn.o_proj.weight.data.zero_()
    passes = count_tokens(model)
    [(tokens, _)] = engine_on(TreeRunner, model, 1024).generate([(1, 2)], 150, lambda _: False)
    assert len(passes) < 50 and tokens == oracle.greedy(model, (1, 2), 150)


@pytest.mark.parametrize("family", ["gemma3", "qwen3_5"])
def test_replies_that_outgrow_the_cache_wait_and_stay_exact(family):
    prompts = [(*SAMPLES[0][:6], *row[:4]) for row in SAMPLES[:12]]
    engine = engine_on(TreeRunner, toy(family), 12)
    sizes, extend = [], engine.runner.extend
    engine.runner.extend = lambda *given: sizes.append(engine.runner.size) or extend(*given)
    found = [g.tokens for g in engine.generate(prompts, 20, lambda _: False)]
    assert found == [oracle.greedy(toy(family), prompt, 20) for prompt in prompts]
    assert max(sizes) <= 12 * CACHE_RATIO + len(prompts[0])


def test_unnormalised_scores_keep_their_differences():
    engine = checked_engine("llama")
    [raw] = engine.score([Query(SAMPLES[0], (3, 9), normalise=False)])
    plain = oracle.logprobs(toy("llama"), SAMPLES[0])[-1]
    assert raw[0] - raw[1] == pytest.approx(float(plain[3] - plain[9]), abs=1e-4)


def count_tokens(model, limit=None):
    passes = []

    def watch(_, inputs):
        if limit and inputs[0].numel() > limit:
            raise torch.OutOfMemoryError
        passes.append(inputs[0].numel())

    model.get_input_embeddings().register_forward_pre_hook(watch)
    return passes


def test_each_distinct_prefix_is_computed_once():
    model = tiny_models.build("llama", VOCABULARY)
    passes = count_tokens(model)
    prompts = [(*SAMPLES[0], *map(int, str(year)), 11) for year in range(1850, 2301)]
    engine = engine_on(TreeRunner, model, 4096)
    for half in (prompts[:200], prompts[200:]):
        engine.score([Query(prompt, (1,)) for prompt in half])
    assert sum(passes) == len({p[: end + 1] for p in prompts for end in range(len(p))})


@pytest.mark.parametrize("runner", [TreeRunner, ForkRunner])
def test_finished_rows_are_dropped(runner):
    model = tiny_models.build("llama", VOCABULARY)
    passes = count_tokens(model)
    prompts = [(token,) for token in range(20)]
    replies = [Reply(prompt, 0) for prompt in prompts]
    engine_on(runner, model, 1024).decode(
        replies, Decoding(_greedy, lambda t: t[-1] % 3 == 0, 9, None)
    )
    lengths = [len(reply.tokens) for reply in replies]
    assert min(lengths) < max(lengths)
    assert sum(passes) == sum(lengths)


@pytest.mark.parametrize("family", ["llama", "qwen3_5"])
def test_batches_halve_until_they_fit(family):
    model = tiny_models.build(family, VOCABULARY)
    scorer, decoder = (build_engine(model, SAMPLES[0], batch_tokens=1024) for _ in range(2))
    count_tokens(model, limit=60)
    assert_scores_are_plain(scorer, model, SAMPLES)
    generations = decoder.generate(SAMPLES, 3, lambda _: False)
    assert [g.tokens for g in generations] == [oracle.greedy(model, p, 3) for p in SAMPLES]
    assert scorer.batch_tokens <= 64 and decoder.batch_tokens <= 64
    assert scorer.unit_facts == {"halved_batch_tokens": scorer.batch_tokens}
    scorer.forget()
    assert scorer.batch_tokens == 1024 and not scorer.unit_facts


def test_a_prompt_that_never_fits_raises():
    model = tiny_models.build("llama", VOCABULARY)
    engine = build_engine(model, SAMPLES[0])
    count_tokens(model, limit=0.5)
    with pytest.raises(torch.OutOfMemoryError):
        engine.score([Query(SAMPLES[0], (1,))])


def test_a_shortcut_that_is_silently_wrong_is_caught_at_load():
    model = tiny_models.build("llama", VOCABULARY)
    # Like a recurrent layer, this mixes neighbours in the row whatever the mask says.
    model.model.layers[0].mlp.register_forward_hook(lambda *call: call[2].cumsum(1))
    engine = build_engine(model, SAMPLES[0])
    assert engine.method == "plain"
    assert [cause.split(":")[0] for cause in engine.facts["fallbacks"]] == [
        "prefix tree",
        "forked cache",
    ]
    assert_scores_are_plain(engine, model, SAMPLES[:4])


def test_kernels_without_fp32_do_not_cost_qwen_the_tree(monkeypatch):
    @wraps(modeling_qwen3_5.torch_chunk_gated_delta_rule)
    def kernel(*_, **__):
        raise AssertionError("does not support float32")

    monkeypatch.setattr(modeling_qwen3_5, "torch_chunk_gated_delta_rule", kernel)
    assert build_engine(toy("qwen3_5"), SAMPLES[0]).method == "prefix tree"
    assert modeling_qwen3_5.torch_chunk_gated_delta_rule is kernel


def test_a_model_that_looks_ahead_is_refused():
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = BertLMHeadModel(BertConfig(vocab_size=VOCABULARY, initializer_range=0.3, **sizes))
    with pytest.raises(InputError, match="not a causal LM"):
        build_engine(model.eval(), SAMPLES[0])


def test_nan_is_an_error_and_never_a_score():
    model = tiny_models.build("llama", VOCABULARY)
    engine = build_engine(model, SAMPLES[0])
    model.model.embed_tokens.weight.data[5] = torch.nan
    with pytest.raises(FloatingPointError):
        engine.score([Query((5,), (1,))])


@pytest.mark.parametrize("family", [*sorted(tiny_models.METHODS.keys() - {"mistral3"}), "mixtral"])
def test_bf16_weights_give_the_text_and_scores_of_fp32_arithmetic(family, tmp_path):
    tiny_models.build(family, VOCABULARY).bfloat16().save_pretrained(tmp_path)
    widened = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    engine = build_engine(model := load_model(tmp_path, "cpu", "stored"), SAMPLES[0])
    assert engine.method == tiny_models.METHODS.get(family, "prefix tree")
    expected = [oracle.greedy(widened, prompt, 5) for prompt in SAMPLES[:6]]
    assert [g.tokens for g in engine.generate(SAMPLES[:6], 5, lambda _: False)] == expected
    assert_scores_are_plain(engine, widened, SAMPLES[:6], tolerance=1e-3)
    assert model.get_input_embeddings().weight.dtype == torch.bfloat16


def test_model_code_that_rounds_its_activations_is_overruled(tmp_path):
    tiny_models.build("llama", VOCABULARY).bfloat16().save_pretrained(tmp_path)
    widened = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    model = load_model(tmp_path, "cpu", "stored")
    model.model.layers[0].register_forward_hook(lambda *call: call[2].to(torch.bfloat16))
    assert_scores_are_plain(build_engine(model, SAMPLES[0]), widened, SAMPLES[:3])


@pytest.mark.parametrize("stored", ["float32", "float16", "mixed"])
def test_weights_are_rounded_only_on_request(stored, tmp_path):
    model = tiny_models.build("qwen3_5_multimodal", VOCABULARY)
    for name, weight in model.named_parameters():
        narrow = {"float32": False, "float16": True, "mixed": "in_proj_a" not in name}[stored]
        dtype = torch.float16 if stored == "float16" else torch.bfloat16
        weight.data = weight.data.to(dtype) if narrow else weight.data
    model.save_pretrained(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(
        re.sub(r"float(16|32)", "bfloat16", config.read_text().replace("bfloat", "float"))
    )
    published = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32).state_dict()
    for dtype in ("stored", "bfloat16"):
        loaded = load_model(tmp_path, "cpu", dtype).state_dict()
        assert all(loaded[n].float().equal(published[n]) for n in published) == (dtype == "stored")
