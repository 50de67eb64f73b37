"""What to score, and where the result goes."""

from typing import Literal, Self

from pydantic import Field, model_validator

from xmf_spark.settings.group import Group

MAX_LIST_LENGTH = 10_000
DEFAULT_LIST_LENGTH = 10


class ScoreSettings(Group):
    pairs: str | None = None
    """Predict a rating for each row of this table: user_id, item_id; optionally domain."""

    top_k: int | None = Field(default=None, ge=1, le=MAX_LIST_LENGTH)
    """List this many unrated items for each user. Default: 10, unless --pairs is given."""

    users: str | None = None
    """Make lists for the user_id values in this table. Default: every user the model knows."""

    only_items: str | None = None
    """List only the item_id values in this table; optionally with a domain."""

    exclude_items: str | None = None
    """Never list the item_id values in this table; optionally with a domain."""

    explain: bool = False
    """Add a column `because`: the rated items and the words that raised each score most."""

    allow_unknown: bool = False
    """Score a table even if the model knows hardly any of its users and items."""

    output: str = "xmf-scores"
    """The folder to write."""

    format: Literal["parquet", "csv", "json"] = "parquet"
    """The output's format."""

    version: str | None = None
    """The version to score with. Default: each domain's current one."""

    @model_validator(mode="after")
    def _check_output_kind(self) -> Self:
        for name in ("top_k", "users", "only_items", "exclude_items", "explain"):
            if self.pairs and getattr(self, name):
                raise ValueError(
                    f"--{name.replace('_', '-')} is for lists, and --pairs asks for predictions. "
                    "Give one or the other"
                )
        return self
