import numpy as np
import pytest
import torch
from scipy import sparse

from xmf_spark.settings.text import PAPER_TEXT, TextSettings
from xmf_spark.text.sdae_training import train_sdae, with_blanks

WORDS_PER_POST = 15


def planted(posts_per_user, users=500, words=600):
    """Counts from a Zipf law that three traits tilt."""
    rng = np.random.default_rng(0)
    traits = rng.standard_normal((users, 3))
    rates = np.exp(0.5 * traits @ rng.standard_normal((3, words))) / np.arange(20, words + 20)
    lengths = WORDS_PER_POST * rng.choice(posts_per_user, users)
    counts = rng.multinomial(lengths, rates / rates.sum(axis=1, keepdims=True))
    return sparse.csr_array(counts), traits


def explained(factors, target):
    design = np.column_stack([factors, np.ones(len(factors))])
    residual = target - design @ np.linalg.lstsq(design, target)[0]
    return np.mean(1 - residual.var(axis=0) / target.var(axis=0))


def svd_of_tf_idf(counts):
    dense = counts.toarray()
    dense = dense * (1 + np.log((1 + len(dense)) / (1 + (dense > 0).sum(axis=0))))
    dense /= np.linalg.norm(dense, axis=1, keepdims=True)
    return np.linalg.svd(dense - dense.mean(axis=0), full_matrices=False).U[:, :3]


@pytest.mark.parametrize("posts_per_user", [[4], [1500], [4, 40, 1500]])
def test_text_factors_recover_planted_traits_as_an_svd_does(posts_per_user):
    counts, traits = planted(posts_per_user)
    factors = train_sdae(counts, TextSettings(), seed=0).encode(counts)
    assert explained(factors, traits) > 0.97 * explained(svd_of_tf_idf(counts), traits)
    np.testing.assert_allclose(factors.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(factors.std(axis=0), 1, atol=1e-4)


def test_text_factors_do_not_measure_how_much_a_user_posts():
    counts, _ = planted([4, 40, 1500])
    factors = train_sdae(counts, TextSettings(), seed=0).encode(counts)
    assert explained(factors, np.log(counts.sum(axis=1))) < 0.05


def test_training_improves_the_rebuilding_of_blanked_inputs():
    counts, _ = planted([4])
    errors = []
    for epochs in (1, 30):
        sdae = train_sdae(counts, TextSettings(sdae_epochs=epochs), seed=0)
        rows, overlaps = sdae.weighting.apply(counts)
        inputs = rows.toarray() - np.outer(overlaps, sdae.weighting.common_direction)
        blanked = inputs * (np.random.default_rng(1).random(inputs.shape) > 0.2) / 0.8
        layer = sdae.layers[0]
        codes = np.tanh(blanked @ layer.weight + layer.bias)
        errors.append(np.square(codes @ layer.decoder_weight + layer.decoder_bias - inputs).sum())
    assert errors[1] < 0.995 * errors[0]


def test_a_users_factors_do_not_depend_on_the_batch():
    counts, _ = planted([4, 40], users=150)
    sdae = train_sdae(counts, TextSettings(), seed=0)
    alone = np.concatenate([sdae.encode(counts[[user]]) for user in range(150)])
    assert alone.tobytes() == sdae.encode(counts).tobytes()


def test_the_seed_decides_the_factors():
    counts, _ = planted([4], users=100)
    first, again, other = (train_sdae(counts, TextSettings(), s).encode(counts) for s in (1, 1, 2))
    assert first.tobytes() == again.tobytes() != other.tobytes()


def test_the_paper_preset_has_the_published_layers():
    counts, _ = planted([4], users=20, words=50)
    sdae = train_sdae(counts, TextSettings(**PAPER_TEXT), seed=0)
    shapes = [layer.weight.shape for layer in sdae.layers]
    assert shapes == [(50, 800), (800, 100), (100, 20), (20, 3)]


def test_wide_text_factors_are_all_in_use():
    counts, _ = planted([4], users=200)
    factors = train_sdae(counts, TextSettings(text_dims=32), seed=0).encode(counts)
    assert np.linalg.matrix_rank(factors, tol=1) == 32


@pytest.mark.parametrize("counts", [[[3]], [[1, 2, 5]], [[1, 2, 5]] * 7, [[1], [4]]])
def test_users_who_cannot_be_told_apart_get_zeros(counts):
    counts = sparse.csr_array(np.array(counts))
    assert not train_sdae(counts, TextSettings(), seed=0).encode(counts).any()


def test_two_users_get_opposite_factors():
    counts = sparse.csr_array(np.array([[2, 1, 0, 0], [0, 1, 1, 1]]))
    factors = train_sdae(counts, TextSettings(), seed=0).encode(counts)
    np.testing.assert_allclose(np.sort(factors[:, 0]), [-1, 1], atol=1e-4)
    np.testing.assert_allclose(factors[0], -factors[1], atol=1e-4)


@pytest.mark.parametrize("batch", [64, 300])
def test_threads_do_not_change_a_bit(batch):
    counts, _ = planted([4, 40], users=1400, words=300)
    settings = TextSettings(sdae_batch=batch, sdae_epochs=2)
    one, three = (train_sdae(counts, settings, 0, threads).to_tensors() for threads in (1, 3))
    np.testing.assert_equal(one, three)


def test_a_fifth_is_blanked_and_the_mean_stays():
    blanked = with_blanks(torch.ones(301, 999), torch.Generator().manual_seed(0))
    assert blanked.mean() == pytest.approx(1, abs=0.005)
    # A column for each byte of a draw.
    shares = (blanked.ravel()[:300_000].view(-1, 8) == 0).float().mean(0)
    assert shares.tolist() == pytest.approx([0.2] * 8, abs=0.01)
