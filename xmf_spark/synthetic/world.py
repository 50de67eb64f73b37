"""A synthetic rating site and social site, whose users' tastes are known."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa

from xmf_spark.synthetic import social
from xmf_spark.synthetic.catalogue import Catalogue, make_catalogue, make_titles
from xmf_spark.synthetic.draws import TIMESTAMP, ids, stream, timestamps
from xmf_spark.synthetic.people import People, block_count, make_people, share_of
from xmf_spark.synthetic.ratings import make_ratings, make_reviews, make_topics
from xmf_spark.synthetic.size import size_of

_TEXT = pa.string()
SCHEMAS = {
    "ratings": pa.schema(
        {
            "domain": _TEXT,
            "user_id": _TEXT,
            "item_id": _TEXT,
            "rating": pa.float64(),
            "timestamp": TIMESTAMP,
            "review": _TEXT,
        }
    ),
    "posts": pa.schema({"user_id": _TEXT, "post_id": _TEXT, "timestamp": TIMESTAMP, "text": _TEXT}),
    "follows": pa.schema({"follower_id": _TEXT, "followee_id": _TEXT}),
    "items": pa.schema({"domain": _TEXT, "item_id": _TEXT, "title": _TEXT}),
    "accounts": pa.schema({"user_id": _TEXT, "social_id": _TEXT}),
}

# A block's users follow people in this many blocks, so that links cost the same at any scale.
_BLOCKS_IN_CIRCLE = 12


class World:
    """Tables of any size, made block by block. A block's rows depend on the scale and seed alone.

    `posts` and `follows` use social ids, which `accounts` links to the ids in `ratings`.

    >>> world = World("small", seed=0)
    >>> world.ratings("movie").num_rows, world.table("posts").num_rows
    (33000, 45000)
    """

    def __init__(self, scale: str | float = "small", seed: int = 0) -> None:
        self.size = size_of(scale)
        self.seed = seed
        self.blocks = range(block_count(self.size))

    def table(self, name: str) -> pa.Table:
        """The whole of a table in `SCHEMAS`, in memory."""
        return pa.concat_tables(self.parts(name, self.blocks))

    def parts(self, name: str, blocks: Iterable[int]) -> Iterator[pa.Table]:
        """The rows that some blocks add to a table."""
        make = {
            "ratings": self._reviewed_ratings,
            "posts": self._posts,
            "follows": self._follows,
            "items": self._items,
            "accounts": self._accounts,
        }[name]
        for block in blocks:
            yield make(self._people(block)).cast(SCHEMAS[name])

    def ratings(self, domain: str) -> pa.Table:
        """One domain's rows of the ratings table, without the cost of writing reviews."""
        catalogue = self._catalogues[domain]
        return pa.concat_tables(
            self._ratings(self._people(block), catalogue)[0] for block in self.blocks
        )

    def tastes(self) -> tuple[pa.Array, np.ndarray]:
        """Every user's id on the rating site, and their planted taste: (users, 3)."""
        everyone = [self._people(block) for block in self.blocks]
        return (
            pa.concat_arrays([people.user_ids for people in everyone]),
            np.concatenate([people.tastes for people in everyone]),
        )

    @cached_property
    def _catalogues(self) -> dict[str, Catalogue]:
        return {domain.name: make_catalogue(domain, self.seed) for domain in self.size.domains}

    @cached_property
    def _titles(self) -> dict[str, pa.Array]:
        return {domain.name: make_titles(domain, self.seed) for domain in self.size.domains}

    @cached_property
    def _topics(self) -> np.ndarray:
        return make_topics(self.seed)

    @cached_property
    def _word_loadings(self) -> np.ndarray:
        return social.make_word_loadings(self.seed)

    def _people(self, block: int) -> People:
        return make_people(self.size, self.seed, block)

    def _ratings(self, people: People, catalogue: Catalogue) -> tuple[pa.Table, np.ndarray]:
        """A block's ratings in one domain, and the catalogue's row for each."""
        debuts = share_of(len(catalogue), self.size, people.block)
        ratings = make_ratings(people, catalogue, debuts, self.seed)
        rng = stream(self.seed, f"times {catalogue.domain}", people.block)
        columns = {
            "domain": pa.repeat(catalogue.domain, len(ratings.stars)),
            "user_id": people.user_ids.take(ratings.users),
            "item_id": catalogue.item_ids.take(ratings.items),
            "rating": ratings.stars,
            "timestamp": timestamps(rng, len(ratings.stars)),
        }
        return pa.table(columns), ratings.items

    def _reviewed_ratings(self, people: People) -> pa.Table:
        rng = stream(self.seed, "reviews", people.block)
        tables = []
        for catalogue in self._catalogues.values():
            ratings, items = self._ratings(people, catalogue)
            reviews = make_reviews(rng, catalogue.factors[items], self._topics)
            tables.append(ratings.append_column("review", reviews))
        return pa.concat_tables(tables)

    def _posts(self, people: People) -> pa.Table:
        rng = stream(self.seed, "posts", people.block)
        authors = np.repeat(np.arange(len(people.numbers)), people.post_counts)
        texts = social.make_texts(rng, people, self._word_loadings)
        titled = [(self._catalogues[domain], titles) for domain, titles in self._titles.items()]
        first_post = people.numbers[0] * self.size.posts_per_user
        columns = {
            "user_id": people.social_ids.take(authors),
            "post_id": ids("p", first_post + np.arange(len(authors))),
            "timestamp": timestamps(rng, len(authors)),
            "text": social.mention_titles(rng, texts, people.tastes[authors], titled),
        }
        return pa.table(columns)

    def _follows(self, people: People) -> pa.Table:
        rng = stream(self.seed, "follows", people.block)
        blocks = len(self.blocks)
        circle = rng.choice(blocks, min(_BLOCKS_IN_CIRCLE, blocks), replace=False)
        others = [self._people(int(block)) for block in circle if block != people.block]
        followers, followees = social.make_follows(rng, people, others)
        return pa.table({"follower_id": followers, "followee_id": followees})

    def _items(self, people: People) -> pa.Table:
        tables = []
        for domain, catalogue in self._catalogues.items():
            rows = share_of(len(catalogue), self.size, people.block)
            columns = {
                "domain": pa.repeat(domain, len(rows)),
                "item_id": catalogue.item_ids[rows.start : rows.stop],
                "title": self._titles[domain][rows.start : rows.stop],
            }
            tables.append(pa.table(columns))
        return pa.concat_tables(tables)

    def _accounts(self, people: People) -> pa.Table:
        accounts = pa.table({"user_id": people.user_ids, "social_id": people.social_ids})
        return accounts.take(people.posters)
