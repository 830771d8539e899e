"""Apply edit requests by ROME or MEMIT.

ROME and MEMIT optimise z, the residual stream at the subject that gives the target completion, and
then solve for the change of the MLP's down projection that produces z. The requests are optimised
in one batch, which gives each the same z as optimising it alone.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from whatyear.core.batches import in_batches
from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.engine.pytorch.packing import Branch, Packing, Rerun, head_of
from whatyear.core.models.anatomy import Parts, down_projection, layers_of, parts_of, residual_gain
from whatyear.core.models.deltas import Update, apply_update, name_of
from whatyear.core.models.linear import matrix_of
from whatyear.core.updates.editing.covariance import KeyStatistics
from whatyear.core.updates.editing.requests import Request
from whatyear.core.updates.settings import Editing

# The loss below which a request stops being optimised, as in ROME's code.
_STOP_LOSS = 0.05
# What one edit request counts for in a batch: it has few tokens, but all keep activations.
_TOKENS_PER_REQUEST = 32


def edit(
    lm: LanguageModel,
    requests: Sequence[Request],
    statistics: Mapping[int, KeyStatistics],
    settings: Editing,
) -> Update:
    """Edit the model in place, at the layers in `statistics`, and return the update."""
    if not requests:
        return {}
    order = sorted(statistics)
    layers = layers_of(lm.model)

    def in_groups() -> list[list[Request]]:
        return list(in_batches(requests, lm.torch_engine.batch_tokens // _TOKENS_PER_REQUEST))

    zs = lm.torch_engine.within_memory(
        lambda: torch.cat([_compute_z(lm, each, order[-1], settings) for each in in_groups()])
    )
    groups = in_groups()
    update: Update = {}
    for done, index in enumerate(order):
        down, parts = down_projection(lm.model, layers[index]), parts_of(layers[index])
        seen = [_observe(lm, each, down, parts.mlp, layers[order[-1]]) for each in groups]
        keys, outputs, streams = (torch.cat(each) for each in zip(*seen, strict=True))
        residual = (zs - streams) / (len(order) - done) / residual_gain(layers[index])
        change = _before_norm(parts, outputs, residual.to(outputs))
        name = name_of(lm.model, down)
        layer_update = {
            f"{name}.up": change.T.cpu(),
            f"{name}.down": _adjusted_keys(keys, statistics[index], settings.stiffness).cpu(),
        }
        apply_update(lm.model, layer_update)
        update |= layer_update
    return update


def _adjusted_keys(edited: Tensor, statistics: KeyStatistics, stiffness: float) -> Tensor:
    """MEMIT's K'(sC + KK')^-1, with s its `mom2_update_weight`. At s = 0 this is ROME's rule.

    Protected keys are added to K, with a residual of zero.
    """
    protected = [] if statistics.protected is None else [statistics.protected.to(edited)]
    keys = torch.cat([edited, *protected]).double()
    whitened = torch.cholesky_solve(keys.T, statistics.factor.to(keys))
    gram = keys @ whitened + stiffness * torch.eye(len(keys), dtype=keys.dtype, device=keys.device)
    adjusted: Tensor = torch.linalg.solve(gram, whitened.T)
    return adjusted[: len(edited)].float()


def _before_norm(parts: Parts, outputs: Tensor, change: Tensor) -> Tensor:
    """The change of the MLP's outputs that gives this change of the stream after its post-norm."""
    if (norm := parts.mlp_norm) is None:
        return change
    gain = norm(torch.ones_like(outputs[:1])).float()
    normalised = (
        (norm(outputs).float() + change) * gain / (gain.square() + 1e-6 * gain.square().mean())
    )
    moved: Tensor = normalised * _rms(outputs) - outputs
    return moved


def _rms(vectors: Tensor) -> Tensor:
    return vectors.square().mean(-1, keepdim=True).sqrt()


def _observe(
    lm: LanguageModel, requests: Sequence[Request], down: nn.Module, mlp: nn.Module, last: nn.Module
) -> tuple[Tensor, Tensor, Tensor]:
    """The key, MLP output and residual stream at each subject, averaged over its contexts."""
    packing = Packing(
        lm.torch_engine,
        [sentence.tokens[: sentence.subject_end + 1] for r in requests for sentence in r.sentences],
    )
    inputs, outputs = packing.observe(inputs=[down], outputs=[mlp, last])
    ends = [places[-1] for places in packing.places]
    keys, mlp_outputs, streams = (
        seen[ends].float().unflatten(0, (len(requests), -1)).mean(1).to(matrix_of(down).device)
        for seen in (inputs[down], outputs[mlp], outputs[last])
    )
    return keys, mlp_outputs, streams.cpu()


def _compute_z(
    lm: LanguageModel, requests: Sequence[Request], index: int, settings: Editing
) -> Tensor:
    """As in MEMIT: optimise a delta on the MLP's output, and return the stream that results."""
    layer, head, count = (
        layers_of(lm.model)[index],
        head_of(lm.torch_engine),
        len(requests),
    )
    parts = parts_of(layer)
    sentences = [
        sentence for request in requests for sentence in (*request.sentences, request.essence)
    ]
    per_request = len(sentences) // count
    trunk = Packing(
        lm.torch_engine, [sentence.tokens + sentence.completion[:-1] for sentence in sentences]
    )
    features, inputs, outputs = trunk.record(inputs=[layer], outputs=[parts.mlp, layer])
    rerun = Rerun(
        trunk, [Branch(row, sentence.subject_end, row) for row, sentence in enumerate(sentences)]
    )
    entering = rerun.entering(inputs[layer])

    essences = slice(per_request - 1, None, per_request)
    before = head(features[[places[-1] for places in trunk.places[essences]]]).log_softmax(-1)
    reads = [
        (
            row // per_request,
            rerun.places[row][len(sentence.tokens) - 1 + at],
            token,
            1 / len(sentence.completion),
        )
        for row, sentence in enumerate(sentences)
        for at, token in enumerate(sentence.completion)
    ]
    owners, places, tokens, weights = (
        torch.tensor(each, device=before.device) for each in zip(*reads, strict=True)
    )

    subjects = [
        places[sentence.subject_end]
        for places, sentence in zip(trunk.places, sentences, strict=True)
    ]
    mlp_outputs, streams = (
        outputs[m][subjects].float().unflatten(0, (count, -1)) for m in (parts.mlp, layer)
    )
    size = streams[:, 0].norm(dim=-1, keepdim=True)
    # A norm after the MLP rescales whatever is added before it.
    scale = (
        _rms(mlp_outputs[:, 0]) / _rms(parts.mlp_norm(mlp_outputs[:, 0])) if parts.mlp_norm else 1.0
    )
    unit = _rms(streams[:, 0])
    scaled_deltas = torch.zeros_like(streams[:, 0], requires_grad=True)
    optimiser = torch.optim.Adam([scaled_deltas], settings.rate)

    def add_deltas(output: Tensor) -> Tensor:
        deltas = (scaled_deltas * unit * scale).repeat_interleave(per_request, 0)
        return output.float().index_add(0, rerun.starts.to(output.device), deltas)

    active = torch.ones(count, dtype=torch.bool, device=scaled_deltas.device)
    for _ in range(settings.steps):
        features = rerun.run_from(index, entering, {parts.mlp: add_deltas})
        logprobs = head(features[places.cpu()]).log_softmax(-1)
        nll = -logprobs[range(len(tokens)), tokens] * weights / (per_request - 1)
        after = head(features[rerun.ends[essences]]).log_softmax(-1)
        losses = settings.kl * (after.exp() * (after - before)).sum(-1)
        losses = losses.index_add(0, owners, nll).to(scaled_deltas.device)
        losses = losses + settings.decay * (scaled_deltas * unit).norm(dim=-1) / size[:, 0].square()
        active &= losses >= _STOP_LOSS
        if not active.any():
            break
        previous = scaled_deltas.detach().clone()
        torch.autograd.backward(losses.sum())
        optimiser.step()
        optimiser.zero_grad()
        with torch.no_grad():
            shrink = (
                settings.clamp * size / (scaled_deltas * unit).norm(dim=-1, keepdim=True)
            ).clamp(max=1)
            scaled_deltas.copy_(torch.where(active[:, None], scaled_deltas * shrink, previous))

    deltas = (scaled_deltas.detach() * unit * scale)[:, None]
    moved = (
        parts.mlp_norm(mlp_outputs + deltas) - parts.mlp_norm(mlp_outputs)
        if parts.mlp_norm
        else deltas
    )
    return torch.mean((streams + residual_gain(layer) * moved)[:, :-1], 1).cpu()
