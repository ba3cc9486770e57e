"""Choosing the next token of every reply in a batch, on the device of the logits, with one transfer to the host."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import pad

from bedside.models.local.constraints import allowed_tokens
from bedside.models.local.generation import Choice, Generation
from bedside.models.local.transfers import to_device

_ALTERNATIVES = 5
_GROUP_SIZE = 64
# What float32 can still divide by.
_TINY = 1e-30


def choose_tokens(logits: torch.Tensor, replies: Sequence[Generation]) -> list[Choice]:
    """Choose a token for each reply from its row of the logits.

    The order is transformers': the repetition penalty, the constraint, the temperature, top-k, and then top-p.
    """
    scores = _constrained(_penalised(logits, replies), replies)
    best, tokens = scores.max(-1)
    if rows := [row for row, reply in enumerate(replies) if reply.temperature]:
        place = _place_of(rows, scores)
        tokens[place] = _sampled(scores[place].float() - best[place, None], [replies[row] for row in rows])
    is_sound = best.isfinite() if scores is logits else best.isfinite() & logits.amax(-1).isfinite()
    # One tensor carries everything to the host. float32 holds every token's id exactly.
    columns = [torch.where(is_sound, tokens, -1)[:, None].float()]
    if any(reply.wants_logprobs for reply in replies):
        logprobs = logits.log_softmax(-1, dtype=torch.float32)
        values, others = logprobs.topk(_ALTERNATIVES)
        columns += [logprobs.gather(1, tokens[:, None]), others.float(), values]
    return [_choice(*row) for row in torch.cat(columns, dim=1).tolist()]


def _choice(token: float, logprob: float = 0.0, *alternatives: float) -> Choice:
    pairs = zip(map(int, alternatives[:_ALTERNATIVES]), alternatives[_ALTERNATIVES:], strict=True)
    return Choice(int(token) if token >= 0 else None, logprob, tuple(pairs))


def _place_of(rows: list[int], scores: torch.Tensor) -> slice | torch.Tensor:
    """An index for these rows, which copies nothing if they are all."""
    return slice(None) if len(rows) == len(scores) else to_device(np.array(rows), scores.device)


def _column(values: Sequence[float], scores: torch.Tensor) -> torch.Tensor:
    return to_device(np.array(values, dtype=np.float32)[:, None], scores.device)


def _penalised(logits: torch.Tensor, replies: Sequence[Generation]) -> torch.Tensor:
    """The logits after the repetition penalty."""
    counts = [len(reply.penalised) for reply in replies]
    if not any(counts):
        return logits
    places = np.stack([np.arange(len(replies)).repeat(counts), np.concatenate([each.penalised for each in replies])])
    # An embedding may have more rows than there are logits.
    rows, tokens = to_device(places[:, places[1] < logits.shape[1]], logits.device)
    penalties = _column([reply.repetition_penalty for reply in replies], logits)[rows, 0]
    scores = logits.to(torch.float32, copy=True)
    seen = scores[rows, tokens]
    scores[rows, tokens] = torch.where(seen > 0, seen / penalties, seen * penalties)
    return scores


def _constrained(scores: torch.Tensor, replies: Sequence[Generation]) -> torch.Tensor:
    """The scores, with minus infinity for each token that a reply's constraint forbids."""
    constraints, width = [reply.constraint for reply in replies], scores.shape[1]
    if not any(constraints):
        return scores
    bits = to_device(allowed_tokens(constraints, width), scores.device)
    each_bit = to_device(1 << np.arange(8, dtype=np.uint8), scores.device)
    allowed = (bits[:, :, None] & each_bit).flatten(1)[:, :width].bool()
    return torch.where(allowed, scores, -torch.inf)


def _sampled(scores: torch.Tensor, replies: Sequence[Generation]) -> torch.Tensor:
    """A sampled token for each row. The best score of each must be zero, and the scores are overwritten."""
    weights = scores.div_(_column([max(reply.temperature, _TINY) for reply in replies], scores)).exp_()
    if rows := [row for row, reply in enumerate(replies) if reply.top_k or reply.top_p < 1]:
        place = _place_of(rows, weights)
        least = weights.new_zeros(len(weights), 1)
        least[place] = _least_kept(weights[place], [replies[row] for row in rows])
        weights.masked_fill_(weights < least, 0)
    levels = math.ceil(weights.shape[1].bit_length() / math.log2(_GROUP_SIZE))
    noise = np.stack([reply.noise(levels * _GROUP_SIZE) for reply in replies])
    return _draw(weights, to_device(noise, weights.device))


def _least_kept(weights: torch.Tensor, replies: Sequence[Generation]) -> torch.Tensor:
    """The weight of the least likely token that top-k and top-p leave in each row. Tokens that tie with it stay too."""
    counts = [min(reply.top_k or weights.shape[1], weights.shape[1]) for reply in replies]
    likeliest = weights.topk(max(counts)).values
    last = to_device(np.array(counts)[:, None] - 1, weights.device)
    sums = likeliest.cumsum(-1)
    wanted = sums.gather(1, last) * _column([reply.top_p for reply in replies], weights)
    return likeliest.gather(1, torch.minimum(torch.searchsorted(sums, wanted), last))


def _draw(weights: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    """An index for each row, with a chance in proportion to its weight.

    The largest quotient of a weight and an exponential random number is such a draw (the Gumbel-max trick). Unlike a
    search in cumulative sums, it seldom changes when the batch changes the rounding of the logits. Drawing a group
    first, and then a member of that group, takes two hundred random numbers in place of one for every token.
    """
    width = weights.shape[1]
    if width <= _GROUP_SIZE:
        return (weights / noise[:, :width]).argmax(-1)
    groups = pad(weights, (0, -width % _GROUP_SIZE)).reshape(len(weights), -1, _GROUP_SIZE)
    group = _draw(groups.sum(-1), noise[:, _GROUP_SIZE:])
    members = groups.gather(1, group[:, None, None].expand(-1, 1, _GROUP_SIZE))[:, 0]
    # Only logits that are not numbers can lead into the padding.
    return (group * _GROUP_SIZE + _draw(members, noise)).clamp(max=width - 1)
