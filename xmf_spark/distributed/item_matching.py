"""The check that the items table and the ratings use the same item ids."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.distributed.staging import StagedTable
from xmf_spark.errors import InputError

_UNUSED_COLUMNS = ("user_id", "rating", "timestamp", "review", "fold", "user_fold", "title")


def require_matching_items(
    items: StagedTable, ratings: StagedTable, requested_domains: Sequence[str], source: str
) -> None:
    """Raise InputError if `items` has no rated item at all, or none in a domain that it names.

    The search stops at the first match, so it normally reads one piece of the ratings per domain.
    """
    listed = items.read(without=_UNUSED_COLUMNS)
    named = set(listed["domain"].unique().to_pylist())
    required = [name for name in requested_domains or ratings.counts if name in named]
    unmatched = [name for name in required if not _has_match(listed, ratings, name)]
    if not required and not any(_has_match(listed, ratings, name) for name in ratings.counts):
        unmatched = list(requested_domains or ratings.counts)
    if unmatched:
        domain = unmatched[0]
        own = _filter_domain(listed, domain)
        example = (own or listed).slice(0, 1).to_pylist()[0]
        scope = "" if own else f' in the domain "{example["domain"]}"'
        raise InputError(
            f'No item_id in {source} matches a rated item of the domain "{domain}": the items have '
            f'ids such as "{example["item_id"]}"{scope}, and the ratings such as '
            f'"{next(_read_rated_ids(ratings, domain))[0]}". Name the matching column with '
            "columns.items.item_id in the config file, or leave out --items."
        )


def _filter_domain(listed: pa.Table, domain: str) -> pa.Table:
    return listed.filter(pc.equal(listed["domain"], domain).fill_null(True))


def _read_rated_ids(ratings: StagedTable, domain: str) -> Iterator[pa.Array]:
    for piece in ratings.pieces():
        if rows := piece.read(domain, ("domain", "item_id"), _UNUSED_COLUMNS):
            yield rows["item_id"].unique().cast(pa.string())


def _has_match(listed: pa.Table, ratings: StagedTable, domain: str) -> bool:
    listed_ids = _filter_domain(listed, domain)["item_id"]
    matches = (pc.is_in(listed_ids, rated_ids) for rated_ids in _read_rated_ids(ratings, domain))
    return any(pc.any(is_rated).as_py() for is_rated in matches)
