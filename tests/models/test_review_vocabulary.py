"""The words that HFT keeps from the reviews."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from xmf_spark.models import data
from xmf_spark.models.data import DomainData


@pytest.mark.parametrize(
    ("ranking", "word_count", "expected"),
    [("users", 2, [3, 2]), ("users", 5000, [3, 2]), ("occurrences", 2, [100, 50])],
)
def test_one_account_moves_the_vocabulary_only_under_the_papers_rule(
    monkeypatch, ranking, word_count, expected
):
    monkeypatch.setattr(data, "REVIEW_WORDS", word_count)
    reviews = np.float32([[1, 1, 0, 0], [1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 100, 50]])
    domain = DomainData(
        ratings=csr_array(np.ones((4, 1), np.float32)),
        scale=(1, 5),
        text_factors=np.zeros((4, 0), np.float32),
        has_posts=np.zeros(4, bool),
        reviews=csr_array(reviews),
        vocabulary_ranking=ranking,
    )
    assert domain.item_words.toarray().tolist() == [expected]
