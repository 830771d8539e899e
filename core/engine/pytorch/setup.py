"""Build an engine: pick the fastest runner and matmul that pass a check, and the batch size."""

import logging
from collections.abc import Callable
from functools import partial

import torch
from transformers import PreTrainedModel

from whatyear.core.engine.interface import FLOAT32_TOLERANCE, Query
from whatyear.core.engine.pytorch.engine import TorchEngine, is_out_of_memory
from whatyear.core.engine.pytorch.fork import ForkRunner
from whatyear.core.engine.pytorch.head import LinearHead, find_head
from whatyear.core.engine.pytorch.plain import PlainRunner, SingleRunner
from whatyear.core.engine.pytorch.runner import Runner
from whatyear.core.engine.pytorch.tree import TreeRunner
from whatyear.core.engine.reference import Reference, plain_reference
from whatyear.core.errors import InputError, first_line
from whatyear.core.models.anatomy import decoder_of
from whatyear.core.models.arithmetic import widen_operations
from whatyear.core.models.internals import without_kernels
from whatyear.core.models.linear import Product, projections, use_product, widened_product
from whatyear.core.models.shape import CPU_BATCH_TOKENS, TOKENS_PER_ROW, Shape
from whatyear.core.models.tensor_cores import SplitProduct
from whatyear.core.tokens import Tokens

_GPU_BATCH_TOKENS = range(64, 8193)
# The fraction of free GPU memory to use. The rest is for fragmentation and library workspaces.
_GPU_SHARE = 0.8
# In nats, against plain fp32 passes. An H100's tensor cores were 0.0017 off on a 62-layer model.
TENSOR_CORE_TOLERANCE = 0.02
# The error allowed in one random matmul. Losing the low bf16 term would give about 0.1.
_PRODUCT_TOLERANCE = 2e-3

log = logging.getLogger(__name__)


def build_engine(
    model: PreTrainedModel, sample: Tokens, batch_tokens: int | None = None
) -> TorchEngine:
    """Each optimisation is checked against plain forward passes on the prompt `sample`.

    The engine's `facts` give the matmul used, its error, and why any faster option was rejected.
    """
    half = len(sample) // 2
    branch = sample[:half] + sample[::-1]
    truth = plain_reference(model, [sample, branch, branch[:-2]])
    if not truth.logprobs.isfinite().all():
        raise InputError("its output holds NaN or infinity")
    # A batch size that fits the three prompts, yet makes `ForkRunner` fork its KV cache.
    check = _Check(truth, 3 * max(len(branch), TOKENS_PER_ROW))
    # Test prefix sharing in fp32 first, so that tensor-core rounding cannot rule it out.
    runner, head, is_widened = _choose_runner(model, sample, check)
    product = "fp32"
    if any(parameter.is_cuda for parameter in model.parameters()):
        if is_widened or isinstance(runner, SingleRunner):
            check.fallbacks.append("tensor cores: the model's own code decides the arithmetic")
        else:
            product = _choose_product(runner, check)
    runner.forget()
    engine = TorchEngine(runner, batch_tokens or _fitting_batch_tokens(runner), head)
    engine.facts |= {"product": product, "load_error": check.error, "fallbacks": check.fallbacks}
    return engine


class _Check:
    def __init__(self, truth: Reference, batch_tokens: int) -> None:
        self._truth, self._batch_tokens = truth, batch_tokens
        # The error, in nats, of the last option that passed.
        self.error: float | None = None
        self.fallbacks: list[str] = []

    def passes(
        self, name: str, make_runner: Callable[[], Runner], tolerance: float = FLOAT32_TOLERANCE
    ) -> bool:
        sample = self._truth.queries[0].context
        try:
            (engine := TorchEngine(make_runner(), self._batch_tokens)).forget()
            # Cache a prefix first, so that the check covers cache reuse.
            engine.score([Query(sample[: len(sample) // 2 + more], (0,)) for more in (0, 1)])
            if (error := self._truth.error(engine)) < tolerance:
                self.error = error
                return True
            cause = f"{error:.2g} nats off plain fp32 passes"
        except Exception as failure:  # An unsupported architecture may raise any exception.
            if is_out_of_memory(failure):
                raise
            cause = first_line(failure)
        self.fallbacks.append(f"{name}: {cause}")
        return False


def _choose_runner(
    model: PreTrainedModel, sample: Tokens, check: _Check
) -> tuple[Runner, LinearHead | None, bool]:
    """Return the runner, the LM head, and whether every operation had to be upcast to fp32."""
    plain = partial(PlainRunner, model)
    with without_kernels(decoder_of(model)):
        head = find_head(model, sample) if check.passes("batched passes", plain) else None
        if head is None and getattr(model, "is_quantized", False):
            return SingleRunner(model), None, False
        # The model's code may cast activations down to its weights' dtype.
        if is_widened := head is None:
            widen_operations(model)
            widen_operations(decoder_of(model))
            if not check.passes("widened operations", plain):
                raise InputError("it is not a causal LM: later tokens change its predictions")
            head = find_head(model, sample)
    for kind in (TreeRunner, ForkRunner):
        if head and check.passes(kind.method, partial(kind, model, head)):
            return kind(model, head), head, is_widened
    return plain(), head, is_widened


def _choose_product(runner: Runner, check: _Check) -> str:
    modules = projections(runner.model).values()

    def runner_with(product: Product) -> Runner:
        generator = torch.Generator().manual_seed(0)
        inputs, weight = torch.randn(2, 64, 256, generator=generator).to(runner.device)
        for matrix in (weight, weight.bfloat16()):
            error = (product(inputs, matrix) - widened_product(inputs, matrix)).abs().max()
            if not error < _PRODUCT_TOLERANCE:
                raise ArithmeticError("a test product lost precision")
        use_product(modules, product)
        return runner

    for product in (SplitProduct(fused=True), SplitProduct(fused=False)):
        if check.passes(product.name, partial(runner_with, product), TENSOR_CORE_TOLERANCE):
            return product.name
    use_product(modules, widened_product)
    log.warning("Tensor cores are off, which is about 4 times slower: %s", check.fallbacks[-1])
    return "fp32"


def _fitting_batch_tokens(runner: Runner) -> int:
    gpus = {parameter.device for parameter in runner.model.parameters() if parameter.is_cuda}
    if not gpus or isinstance(runner, SingleRunner):
        return CPU_BATCH_TOKENS
    torch.cuda.empty_cache()
    shape = Shape.from_config(runner.model.config.to_dict())
    free = min(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)
    # The KV cache is split across GPUs, but each GPU needs room for a layer's activations.
    per_token = shape.bytes_per_batch_token(runner.cache_ratio / len(gpus))
    fitting = int(_GPU_SHARE * free / max(1, per_token))
    return min(max(fitting, _GPU_BATCH_TOKENS[0]), _GPU_BATCH_TOKENS[-1])
