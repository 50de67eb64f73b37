"""Users whose ratings come after training: folded in, or trained on again."""

import pyarrow as pa

from benchmarks.accuracy.sets import Split, rmse
from xmf_spark.models.data import DomainData
from xmf_spark.models.domain import Domain
from xmf_spark.models.fitting import fit_ratings
from xmf_spark.models.fold_in import folded_in
from xmf_spark.models.outside import Outside
from xmf_spark.models.recommender import Recommender
from xmf_spark.models.solver import Solver
from xmf_spark.models.sparse import entry_rows
from xmf_spark.settings.model import ModelSettings

MOST_BATCHES = 5


def recovered_share(domain: Domain, one_in: int) -> float:
    """Of the RMSE that training again gains for the late users, when one in so many is late."""
    split = Split.of(domain, "ratings", 0)
    ratings, owners = split.data.ratings, entry_rows(split.data.ratings)

    def trained(data: DomainData) -> Recommender:
        fit = fit_ratings(data, Outside.of(data), ModelSettings(), 0, Solver())
        titles = pa.nulls(len(domain.item_ids))
        return Recommender.of(domain.user_ids, domain.item_ids, titles, data.ratings, data, fit)

    again, errors = trained(split.data), []
    for batch in range(min(one_in, MOST_BATCHES)):
        is_late, is_tested = owners % one_in == batch, split.pairs[0] % one_in == batch
        late = {
            "user_id": domain.user_ids.take(owners[is_late]),
            "item_id": domain.item_ids.take(ratings.indices[is_late]),
            "rating": ratings.data[is_late],
        }
        old = trained(split.data.keeping(~is_late))
        models = old, folded_in(old, pa.table(late), None, None, Solver()), again
        errors.append(
            [split.errors(each.fit.predict(*split.pairs)[0])[is_tested] for each in models]
        )
    before, folded, best = map(rmse, zip(*errors, strict=True))
    return (before - folded) / (before - best)
