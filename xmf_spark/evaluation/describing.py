"""The two studies that fit nothing: the data's statistics, and users whose posts are alike."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from xmf_spark.evaluation.lists import relevant
from xmf_spark.evaluation.statistics import mean
from xmf_spark.evaluation.tables import DOMAIN, Column, Table, Value
from xmf_spark.models.domain import Domain
from xmf_spark.models.ids import rows_of
from xmf_spark.models.sparse import column_counts, row_counts, with_values
from xmf_spark.text.users import UserText
from xmf_spark.text.weighting import fit_weighting

SHOWN_PAIRS = 10
SHOWN_WORDS = 8
SHOWN_TITLES = 3
MEASURED_PAIRS = 5000


def dataset_table(domain: Domain) -> Table:
    data = domain.training()
    is_rater = row_counts(data.ratings) > 0
    users, items = int(is_rater.sum()), int(np.count_nonzero(column_counts(data.ratings)))
    row: dict[str, Value] = {
        "domain": domain.indexed.domain,
        "users": users,
        "items": items,
        "ratings": data.ratings.nnz,
        "density": data.ratings.nnz / (users * items),
        "reviewed": 0.0 if data.reviews is None else float(np.mean(row_counts(data.reviews) > 0)),
        "authors": int(np.sum(is_rater & data.has_posts)),
    }
    if domain.text and row["authors"]:
        authors = rows_of(domain.user_ids.filter(is_rater & data.has_posts), domain.text.user_ids)
        row["posts_per_author"] = float(domain.text.post_counts[authors].mean())
    columns = (
        DOMAIN,
        Column("users", "Users", ","),
        Column("items", "Items", ","),
        Column("ratings", "Ratings", ","),
        Column("density", "Density", ".3%"),
        Column("reviewed", "Ratings with a review", ".1%"),
        Column("authors", "Users with posts", ","),
        Column("posts_per_author", "Posts for each of those", ",.1f"),
    )
    explanation = (
        "Counted after the user filter, if one is set, and before any ratings are held out."
    )
    return Table("datasets", "The data (the paper's Table 2)", explanation, columns, (row,))


def case_tables(
    domain: Domain, text: UserText, vocabulary: list[str], titles: pa.Array, seed: int
) -> list[Table]:
    """Nearest neighbours by D: some to read, and many measured beside pairs made by chance."""
    data, name = domain.training(), domain.indexed.domain
    users = np.flatnonzero(data.has_posts & (row_counts(data.ratings) > 0))
    if len(users) < 2:
        return []
    assert text.word_counts is not None
    user_ids = domain.user_ids.take(users)
    authors = rows_of(user_ids, text.user_ids)
    counts = text.word_counts[authors]
    words = fit_weighting(counts).apply(counts)[0]
    ratings, factors = data.ratings[users], text.text_factors[authors]

    # Picked by their number of posts alone, so that the examples are not picked for looking good.
    chosen = np.argsort(-text.post_counts[authors], kind="stable")[:MEASURED_PAIRS]
    closest = KDTree(factors).query(factors[chosen], k=2)[1]
    twins = np.where(closest[:, 0] == chosen, closest[:, 1], closest[:, 0])
    shifts = np.random.default_rng(seed).integers(1, len(users), len(chosen))
    strangers = (chosen + shifts) % len(users)

    liked = relevant(ratings, data.scale)
    examples: list[dict[str, Value]] = []
    for one, other in zip(chosen[:SHOWN_PAIRS], twins, strict=False):
        shared = words[[one]].multiply(words[[other]]).tocsr()
        telling = shared.indices[np.argsort(-shared.data, kind="stable")[:SHOWN_WORDS]]
        both = np.intersect1d(liked[[one]].indices, liked[[other]].indices)[:SHOWN_TITLES]
        names = [titles[item].as_py() or domain.item_ids[item].as_py() for item in both]
        examples.append(
            {
                "domain": name,
                "user_id": user_ids[one].as_py(),
                "nearest_user_id": user_ids[other].as_py(),
                "distance": float(np.linalg.norm(factors[one] - factors[other])),
                "shared_words": ", ".join(vocabulary[word] for word in telling),
                "both_liked": "; ".join(names),
            }
        )
    agreement = (
        {"domain": name, "pairs": label} | _agreement(words, ratings, chosen, partners)
        for label, partners in (("nearest by text factors", twins), ("random", strangers))
    )
    return [
        Table(
            "case",
            "Users whose posts are alike (section 4.3)",
            "The users with the most posts, each beside the nearest user by text factors.",
            (
                DOMAIN,
                Column("user_id", "User"),
                Column("nearest_user_id", "Nearest user"),
                Column("distance", "Distance", ".3f"),
                Column("shared_words", "Shared words"),
                Column("both_liked", "Both liked"),
            ),
            tuple(examples),
        ),
        Table(
            "case-agreement",
            "Do such users rate alike?",
            f"Up to {MEASURED_PAIRS:,} users, each paired in two ways. If posts reveal taste, the "
            "nearest pairs have the smaller gap between their ratings of the same items.",
            (
                DOMAIN,
                Column("pairs", "Pairs"),
                Column("word_similarity", "Cosine of their words", ".3f"),
                Column("common_items", "Items that both rated", ","),
                Column("rating_gap", "Mean gap between ratings", ".3f"),
            ),
            tuple(agreement),
        ),
    ]


def _agreement(
    words: csr_array, ratings: csr_array, ones: np.ndarray, others: np.ndarray
) -> dict[str, Value]:
    rated = with_values(ratings, np.ones(ratings.nnz))
    both = rated[ones].multiply(rated[others])
    gaps = abs(ratings[ones] - ratings[others]).multiply(both).sum(axis=1, dtype=np.float64)
    counts = both.sum(axis=1, dtype=np.float64)
    some = counts > 0
    # Two users who are each other's nearest are one observation.
    clusters = np.minimum(ones, others)
    return {
        "word_similarity": float(words[ones].multiply(words[others]).sum()) / len(ones),
        "common_items": int(counts.sum()),
        "rating_gap": mean(clusters[some], gaps[some], counts[some]) if some.any() else None,
    }
