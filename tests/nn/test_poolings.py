"""One suite over every registered pooling, then what is particular to each."""

import math

import pytest
import torch
from torch.testing import assert_close

from hier_select import InputError, register_pooling
from hier_select.nn import Pooling, Ragged, build_pooling, pooling_names
from hier_select.nn.selection import gumbel_like

LENGTHS = [5, 1, 9, 2]


def ragged(*lengths):
    return Ragged(torch.tensor(lengths))


@pytest.fixture(params=pooling_names())
def pooling(request):
    torch.manual_seed(0)
    return build_pooling(request.param, 4).eval()


@pytest.fixture
def values():
    return torch.randn(sum(LENGTHS), 4, generator=torch.Generator().manual_seed(1))


def test_batch_mates_have_no_effect(pooling, values):
    together = pooling(values, ragged(*LENGTHS))
    alone = [pooling(bag, ragged(len(bag))) for bag in values.split(LENGTHS)]
    for field, whole in enumerate(together):
        assert_close(whole, torch.cat([result[field] for result in alone]))
    assert_close(ragged(*LENGTHS).sum(together.weights), torch.ones(4))


def test_order_has_no_effect(pooling, values):
    order = torch.randperm(len(values))
    plain, shuffled = (pooling(rows, ragged(len(values))) for rows in (values, values[order]))
    assert_close(plain.vectors, shuffled.vectors)
    assert_close(plain.weights[order], shuffled.weights)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("size", [1, 2, 6])
def test_one_instance_and_equal_instances(pooling, size, training):
    row = torch.tensor([[1.0, -2.0, 0.0, 3.0]], requires_grad=True)
    result = pooling.train(training)(row.expand(size, 4), ragged(size))
    assert_close(result.vectors, row)
    result.vectors.sum().backward()
    assert_close(row.grad, torch.ones(1, 4), atol=1e-4, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_gradients_are_finite_for_large_values(pooling, values, dtype):
    rows = (100 * values).to(dtype).requires_grad_()
    pooling.to(dtype).train()(rows, ragged(*LENGTHS)).vectors.float().sum().backward()
    assert rows.grad.abs().sum() > 0
    assert all(t.grad.isfinite().all() for t in (rows, *pooling.parameters()))


def test_bf16_is_close(pooling, values):
    rows = values.bfloat16()
    wanted = pooling(rows.float(), ragged(*LENGTHS)).vectors
    assert_close(
        pooling.bfloat16()(rows, ragged(*LENGTHS)).vectors.float(), wanted, atol=0.05, rtol=0
    )


def test_the_prediction_path_equals_the_plain_one(pooling):
    rows, bags = torch.randn(5000, 4), ragged(3, 4000, 997)
    with torch.no_grad():
        fast = pooling(rows, bags)
    assert_close(tuple(fast), tuple(pooling(rows, bags)))


def test_known_values():
    rows, bags = torch.tensor([[0.0, 4.0], [2.0, 0.0]]), ragged(2)
    pooled = lambda spec: build_pooling(spec, 2).eval()(rows, bags).vectors[0].tolist()  # noqa: E731
    assert pooled("mean") == [1, 2]
    assert pooled("max") == [2, 4]
    assert pooled({"name": "dmis", "k": 7}) == [1, 2]
    assert pooled({"name": "lse", "r": 2}) == pytest.approx(
        [math.log((1 + math.exp(2 * x)) / 2) / 2 for x in (2, 4)]
    )


def test_attention_is_hans(values):
    pooling = build_pooling("attention", 4)
    scores = pooling.scorer.out(pooling.scorer.project(values).tanh())
    wanted = (scores.softmax(0) * values).sum(0, keepdim=True)
    found = pooling(values, ragged(len(values))).vectors
    assert_close(found, wanted)
    gradients = (
        torch.autograd.grad(v.square().sum(), list(pooling.parameters())) for v in (found, wanted)
    )
    assert_close(*gradients)


@pytest.mark.parametrize(
    ("k", "counts"), [(3, [3, 1, 3]), (0.3, [3, 1, 4]), (1.0, [10, 1, 11]), (1, [1, 1, 1])]
)
def test_k_is_a_count_or_a_share_rounded_up(k, counts):
    bags = ragged(10, 1, 11)
    weights = build_pooling({"name": "dmis", "k": k}, 4).eval()(torch.randn(22, 4), bags).weights
    assert bags.sum(weights > 0).tolist() == counts


def frequencies(scores, **options):
    torch.manual_seed(0)
    pooling = build_pooling({"name": "dmis", "k": 1, "noise": 1, "soft_above": None, **options}, 1)
    bags = ragged(*[len(scores)] * 20_000)
    weights = pooling.select(torch.zeros(len(bags.index), 1), bags, scores.repeat(20_000)).weights
    return (weights > 1e-3).view(20_000, -1).float().mean(0)


@pytest.mark.parametrize("temperature", [0.1, 10])
def test_draws_follow_the_softmax_at_any_temperature(temperature):
    scores = torch.tensor([0.0, 1.0, 2.0])
    assert_close(frequencies(scores, temperature=temperature), scores.softmax(0), atol=0.01, rtol=0)


def test_less_noise_sharpens_the_draws():
    scores = torch.tensor([0.0, 0.5, 1.0])
    assert_close(frequencies(scores, noise=0.3), (scores / 0.3).softmax(0), atol=0.01, rtol=0)


def test_two_draws_are_without_replacement():
    p = torch.tensor([0.5, 0.3, 0.2])
    wanted = [p[i] + sum(p[j] * p[i] / (1 - p[j]) for j in range(3) if j != i) for i in range(3)]
    assert_close(frequencies(p.log(), k=2), torch.stack(wanted), atol=0.01, rtol=0)


def test_normalisation_changes_the_distribution():
    scores = torch.tensor([0.0, 0.1, 0.2])
    wanted = (scores / scores.std(correction=0)).softmax(0)
    assert_close(frequencies(scores, normalize=True), wanted, atol=0.01, rtol=0)
    assert wanted[2] - frequencies(scores)[2] > 0.3


def test_the_scorer_learns_through_a_hard_choice(values):
    pooling = build_pooling({"name": "dmis", "k": 1, "soft_above": None}, 4)
    result = pooling(values, ragged(len(values)))
    assert_close(result.vectors[0], values[result.weights.argmax()])
    result.vectors.sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in pooling.parameters())


def test_noise_is_finite_in_half_precision():
    noise = gumbel_like(torch.zeros(1_000_000, dtype=torch.float16))
    assert noise.isfinite().all()
    assert noise.mean().item() == pytest.approx(0.5772, abs=0.01)


@pytest.mark.parametrize(("every", "wanted"), [("epoch", 2.0), ("step", 0.5)])
def test_the_schedule(every, wanted):
    options = {"temperature": 8, "decay": 0.5, "min_temperature": 0.5, "decay_every": every}
    pooling = build_pooling({"name": "dmis", **options}, 4)
    pooling.set_progress(epoch=2, step=50)
    assert pooling.temperature == wanted


def test_adaptive_stops_when_the_votes_are_clear():
    pooling = build_pooling({"name": "adaptive", "budget": 2}, 1).eval()
    votes = torch.tensor([[5.0], [1], [1], [1], [1], [-1], [4], [1]])
    arguments = (votes, ragged(4, 4), -torch.arange(8.0))
    with pooling.calibrating():
        pooling.select(*arguments)
    assert pooling.select(*arguments).weights.ne(0).tolist() == [1, 0, 0, 0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    "spec", ["median", {"name": "dmis", "kk": 1}, {"k": 0}, {"k": 1.5}, {"name": "lse", "r": 0}]
)
def test_bad_specifications(spec):
    with pytest.raises(InputError):
        build_pooling(spec, 4)


def test_a_name_is_registered_once():
    with pytest.raises(ValueError, match="already"):
        register_pooling("mean")(Pooling)


@pytest.mark.parametrize(("normalize", "gain"), [(True, 100), ("instance_norm", 10)])
@pytest.mark.parametrize("gap", [1e-4, 1e-3])
def test_nearly_equal_scores_have_a_bounded_gradient(normalize, gain, gap):
    options = {"k": 1, "noise": 0, "temperature": 1, "soft_above": None, "normalize": normalize}
    scores = torch.tensor([0.0, gap], requires_grad=True)
    pooled = build_pooling(options, 1).select(torch.tensor([[0.0], [1.0]]), ragged(2), scores)
    pooled.vectors.sum().backward()
    assert pooled.vectors.item() == pytest.approx(1)
    # The softmax of two equal scores has the slope 1/4.
    assert scores.grad.tolist() == pytest.approx([-gain / 4, gain / 4], rel=0.01)


def test_normalised_values():
    scores, bags = torch.tensor([1.0, 3.0, 7.0, 2.0, 2.0]), ragged(2, 1, 2)
    for normalize, size in ((True, 1), ("instance_norm", 1.01**-0.5)):
        found = build_pooling({"normalize": normalize}, 1).normalized(scores, bags)
        assert found.tolist() == pytest.approx([-size, size, 0, 0, 0])


def test_the_mean_of_a_large_bag_in_float16():
    assert ragged(9000).mean(torch.full((9000, 1), 50.0).half()).item() == 50
