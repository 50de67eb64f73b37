import numpy as np
import pytest
from scipy import optimize, sparse

from xmf_spark.settings.text import TextSettings
from xmf_spark.text.word_training import Corpus, train_doc2vec, train_word2vec
from xmf_spark.text.word_vectors import MeanOfWords, ParagraphVectors

AS_IT_IS = np.zeros(2, np.float32), np.ones(2, np.float32)
VECTORS = np.array([[1, 0], [0, 2], [-3, -1]], np.float32)


def test_word2vec_makes_a_user_the_mean_of_their_words():
    factors = MeanOfWords(*AS_IT_IS, VECTORS).encode(sparse.csr_array([[3, 1, 0], [0, 0, 5]]))
    assert factors.tolist() == [[0.75, 0.5], [-3, -1]]


@pytest.mark.parametrize("counts", [[1, 0, 0], [4, 2, 1], [50_000, 1, 0]])
def test_doc2vec_finds_the_minimum_of_the_penalised_loss(counts):
    kept, noise = np.array([1, 0.5, 1]), np.array([0.5, 0.3, 0.2])
    model = ParagraphVectors(*AS_IT_IS, VECTORS, kept, np.arange(3), noise)

    def loss(vector):
        scores, seen = VECTORS @ vector, counts * kept
        negatives = 5 * seen.sum() * noise @ np.log1p(np.exp(scores))
        return seen @ np.log1p(np.exp(-scores)) + negatives + 10 * vector @ vector

    best = optimize.minimize(loss, [0, 0], method="Nelder-Mead", options={"xatol": 1e-7}).x
    assert model.encode(sparse.csr_array([counts]))[0] == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("kind", ["word2vec", "doc2vec"])
@pytest.mark.parametrize("post_length", [100, 30_000])
def test_training_reaches_the_end_of_a_long_history(kind, post_length):
    def last_words_vector(ending):
        words = [f"w{number % 2000}" for number in range(24_000)] + ending
        history = [words[at : at + post_length] for at in range(0, len(words), post_length)]
        totals = {f"w{number}": 12 for number in range(2000)} | {"a": 3, "b": 3}
        corpus, settings = Corpus(totals, lambda: [history]), TextSettings(word_epochs=1)
        if kind == "word2vec":
            return train_word2vec(corpus, settings, 0).vectors[-1]
        return train_doc2vec(corpus, np.ones(len(totals)), settings, 0).vectors[-1]

    assert last_words_vector(list("aaabbb")).tolist() != last_words_vector(list("bababa")).tolist()
