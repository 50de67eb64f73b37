"""Which rating model is solved, and how."""

from typing import Literal

from pydantic import Field

from xmf_spark.settings.group import Group

MAX_RANK = 256

ColdStart = Literal["learned", "zero", "euclidean", "cosine", "manhattan", "mean"]


class ModelSettings(Group):
    model: Literal["bayes", "mf", "pmf", "hft", "trustmf"] = "bayes"
    """The model. All but bayes are the paper's: hft needs reviews, and trustmf --follows."""

    rank: int = Field(default=13, ge=1, le=MAX_RANK)
    """The length of a user's vector, text factors included."""

    sweeps: int | None = Field(default=None, ge=1, le=10_000)
    """How many times users and items are solved in turn. Default: 15, and for bayes 100 to 300."""

    solver: Literal["auto", "whole", "blocked"] = "auto"
    """Where a domain is solved: in one Spark task, or across the executors. auto goes by size."""

    pmf_link: Literal["sigmoid", "linear"] = "sigmoid"
    """How pmf turns a product of factors into a rating."""

    coupling: Literal["loose", "tight"] = "loose"
    """tight goes on training the SDAE together with mf, pmf or trustmf, for each domain apart."""

    alpha: float | None = Field(default=None, gt=0, le=1000)
    """The weight of the SDAE's own loss under tight coupling. Default: the best of 0.5, 2 and 5."""

    cold_start: ColdStart = "learned"
    """How the taste and bias of a user without ratings are filled in."""

    min_posts: int = Field(default=0, ge=0)
    """In a domain whose users post, train only on users with at least this many posts."""

    min_ratings: int = Field(default=0, ge=0)
    """In a domain whose users post, train only on users with this many ratings over all domains."""

    @property
    def reads_words(self) -> bool:
        """Whether the fit reads the users' bags of words, and not only their D."""
        return self.model == "bayes" or self.coupling == "tight"

    def sweeps_for(self, ratings: int) -> int:
        if self.model != "bayes":
            return self.sweeps or 15
        # Few ratings leave a wide posterior, whose mean takes more draws; and those are cheap.
        return self.sweeps or min(max(100_000_000 // ratings, 100), 300)


# The published settings, applied by `--preset paper`.
PAPER_MODEL: dict[str, object] = {
    "model": "mf",
    "rank": 5,
    "cold_start": "mean",
    "min_posts": 5,
    "min_ratings": 3,
}
