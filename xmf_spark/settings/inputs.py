"""Where the user's tables are, and how to read them."""

import codecs
from typing import Literal

from pydantic import Field, field_serializer, field_validator

from xmf_spark.redaction import without_secrets
from xmf_spark.settings.group import Group


class InputSettings(Group):
    ratings: str | None = None
    """Ratings: user_id, item_id, rating; optionally domain, timestamp, review."""

    posts: str | None = None
    """Posts: user_id, text; optionally post_id, timestamp."""

    follows: str | None = None
    """Follow links: follower_id, followee_id."""

    items: str | None = None
    """Titles: item_id, title; optionally domain."""

    accounts: str | None = None
    """Links from the rating site's ids to the social site's: user_id, social_id."""

    rating_scale: tuple[float, float] | None = None
    """The lowest and highest possible rating; outside it, 0, -1 and 99 mean "not rated". Default:
    those in each domain's data."""

    columns: dict[str, dict[str, str]] = Field(default_factory=dict)
    """Your own column names, by table: `columns.ratings.user_id = "member"`."""

    encoding: str | None = None
    """The encoding of text files, such as gb18030. Default: detected in each file."""

    date_order: Literal["day-first", "month-first"] | None = None
    """How to read a date such as 01/02/2024. Default: as the file's other dates show."""

    max_bad_rows: int = Field(default=0, ge=0, le=1_000_000)
    """How many bad rows each table may have. They are left out, and listed in a file."""

    bad_rows_dir: str = "xmf-bad-rows"
    """The folder for the lists of bad rows."""

    @field_serializer(
        "ratings",
        "posts",
        "follows",
        "items",
        "accounts",
        "bad_rows_dir",
        when_used="json-unless-none",
    )
    def _for_the_record(self, location: str) -> str:
        return without_secrets(location)

    @field_validator("rating_scale")
    @classmethod
    def _lowest_comes_first(cls, scale: tuple[float, float] | None) -> tuple[float, float] | None:
        if scale and scale[0] >= scale[1]:
            raise ValueError("give the lowest rating first, then a higher one")
        return scale

    @field_validator("encoding")
    @classmethod
    def _encoding_exists(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"{name} is not an encoding; try utf-8 or gb18030") from None
