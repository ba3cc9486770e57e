import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from bedside.core.errors import CallFailedError
from bedside.models.local.constraints import Constraints
from bedside.models.local.sampling import choose_tokens
from tests.support.local import generation, request
from tests.support.tiny_models import tiny_model

pytestmark = pytest.mark.slow

DECODINGS = st.fixed_dictionaries(
    {"seed": st.integers(0, 2**63)},
    optional={
        "temperature": st.sampled_from([1e-60, 0.3, 1, 4]),
        "top_k": st.integers(1, 80),
        "top_p": st.floats(0.01, 1),
        "repetition_penalty": st.floats(0.5, 2),
    },
)


def random_logits(rows, width, seed=0):
    return 2 * torch.randn(rows, width, generator=torch.Generator().manual_seed(seed))


def tokens_from(logits, replies):
    return [choice.token for choice in choose_tokens(logits, replies)]


def chances_in_transformers(logits, prompt, temperature, top_k=None, top_p=1.0, repetition_penalty=1.0):
    steps = transformers.LogitsProcessorList(
        [
            transformers.RepetitionPenaltyLogitsProcessor(repetition_penalty),
            transformers.TemperatureLogitsWarper(temperature),
            transformers.TopKLogitsWarper(top_k or logits.shape[1]),
            transformers.TopPLogitsWarper(top_p),
        ]
    )
    return steps(torch.tensor([prompt]), logits.double()).softmax(-1)[0].numpy()


@pytest.mark.parametrize(
    "decoding",
    [
        {"temperature": 2.0},
        {"temperature": 1.5, "top_k": 7},
        {"temperature": 1.0, "top_p": 0.8},
        {"temperature": 3.0, "top_k": 12, "top_p": 0.6, "repetition_penalty": 1.8},
    ],
)
def test_tokens_are_drawn_with_the_chances_that_transformers_gives_them(decoding):
    logits, prompt, draws = random_logits(1, 23), list(range(0, 23, 2)), 3000
    replies = [generation(prompt, seed=seed, **decoding) for seed in range(draws)]
    counts = np.bincount(tokens_from(logits.expand(draws, -1), replies), minlength=23)
    chances = chances_in_transformers(logits, prompt, **decoding)
    assert not counts[chances == 0].any()
    assert chisquare(counts[chances > 0], draws * chances[chances > 0]).pvalue > 0.001


@pytest.mark.parametrize("width", [64, 65, 4097])
def test_the_groups_of_a_large_vocabulary_change_no_chance(width):
    tokens, chances = [0, 1, 40, width - 2, width - 1], np.array([0.1, 0.3, 0.15, 0.05, 0.4])
    logits = torch.full((1500, width), -torch.inf)
    logits[:, tokens] = torch.tensor(chances).log().float()
    drawn = tokens_from(logits, [generation([1], temperature=1, seed=seed) for seed in range(1500)])
    assert chisquare([drawn.count(token) for token in tokens], 1500 * chances).pvalue > 0.001


@settings(max_examples=40)
@given(st.lists(DECODINGS, min_size=2, max_size=5), st.integers(6, 70), st.sampled_from(["float32", "bfloat16"]))
def test_a_reply_gets_the_same_token_alone_and_in_any_batch(decodings, width, dtype):
    logits = random_logits(len(decodings), width).to(getattr(torch, dtype))
    before = logits.clone()
    together = tokens_from(logits, [generation([1, 4], **each) for each in decodings])
    alone = [tokens_from(logits[row, None], [generation([1, 4], **each)])[0] for row, each in enumerate(decodings)]
    assert together == alone
    assert all(token in range(width) for token in together)
    assert torch.equal(logits, before)


def test_no_random_number_lets_a_token_win_that_has_next_to_no_chance():
    # With this seed, NumPy's exponential numbers in float32 hold a zero.
    seed, logits = 100_030, torch.full((1, 60), -40.0)
    assert not np.random.default_rng(seed).standard_exponential(60, dtype=np.float32).all()
    logits[0, 5] = 0
    assert tokens_from(logits, [generation([1], temperature=1, seed=seed)]) == [5]


def test_rounding_of_the_logits_seldom_changes_a_sampled_token():
    # A search in cumulative sums changes nearly every token here.
    logits = random_logits(200, 10_000) / 4
    exact, rounded = (
        tokens_from(each, [generation([1], temperature=1, seed=seed) for seed in range(200)])
        for each in (logits, logits.bfloat16())
    )
    assert np.mean(np.array(exact) != rounded) < 0.03


def test_a_step_that_is_repeated_draws_the_same_token_and_the_next_step_another():
    reply, logits = generation([1], temperature=1, seed=3), torch.zeros(1, 5000)
    (first,), (again,) = (choose_tokens(logits, [reply]) for _ in range(2))
    reply.advance(first)
    assert first == again != choose_tokens(logits, [reply])[0]


@pytest.mark.parametrize("fault", [torch.nan, torch.inf])
@pytest.mark.parametrize("decoding", [{}, {"temperature": 1, "top_p": 0.5, "repetition_penalty": 2}])
def test_logits_that_are_no_numbers_fail_their_own_row_only(fault, decoding):
    logits = random_logits(2, 40)
    logits[0, 7] = fault
    replies = [generation([1], seed=0, logprobs=True, **decoding) for _ in range(2)]
    broken, sound = choose_tokens(logits, replies)
    with pytest.raises(CallFailedError, match="not numbers"):
        replies[0].advance(broken)
    assert sound == choose_tokens(logits[1:], replies[1:])[0]


@pytest.fixture
def tokenizer():
    tiny_model("model")
    return transformers.AutoTokenizer.from_pretrained("model")


@pytest.mark.parametrize("extra_logits", [0, 100])
def test_a_constraint_binds_its_own_row_and_not_the_log_probabilities(tokenizer, extra_logits):
    logits = random_logits(2, len(tokenizer) + extra_logits)
    logits[:, -1] = 20
    constraint = Constraints(tokenizer, [2]).of(request(choices=("Y", "N")))
    held, free = choose_tokens(logits, [generation([1], constraint=constraint, logprobs=True), generation([1])])
    logprobs = logits[0].log_softmax(-1)
    assert held.token == max(tokenizer.convert_tokens_to_ids(["Y", "N"]), key=lambda token: logits[0, token])
    assert free.token == logits.shape[1] - 1
    assert held.logprob == pytest.approx(logprobs[held.token].item())
    assert [token for token, _ in held.alternatives] == logprobs.topk(5).indices.tolist()


def test_a_constraint_that_gives_up_fails_the_reply_and_does_not_end_it(tokenizer):
    constraint = Constraints(tokenizer, [2]).of(request(choices=("Y", "N")))
    constraint.matcher.consume_token(tokenizer.convert_tokens_to_ids("q"))
    reply = generation([1], constraint=constraint)
    (choice,) = choose_tokens(random_logits(1, len(tokenizer)), [reply])
    with pytest.raises(CallFailedError, match="constraint could not be followed"):
        reply.advance(choice)
