"""The kinds of table, and the names that their columns go by."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from xmf_spark.errors import InputError
from xmf_spark.tables.sentinels import find_export_sentinels, find_scale_sentinels

Role = Literal["id", "post_id", "text", "rating", "time", "unused_time", "whole"]

# In the `columns` setting, this stands for the file's name without its endings.
FILE_NAME = "{file}"


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`User ID`, `userId` and `user_id:token` are all `userid`."""
    name = unicodedata.normalize("NFKC", name).casefold()
    # `@用户` keeps its sign: it lists the people whom a post mentions, and is not the author.
    return re.sub(r":(token|float)$|(?!@ ?(用户|user))[\W_]", "", name)


@dataclass(frozen=True)
class Column:
    name: str
    role: Role
    # Groups of plain names, the most telling first. Two from one group are ambiguous.
    known_as: tuple[str, ...]
    required: bool = True
    mapped_to: str | None = None
    # Of a rating column, if the settings give it.
    scale: tuple[float, float] | None = None

    def get_sentinels(self, header: Sequence[str]) -> tuple[float, ...]:
        """The values that mean "not rated", as far as `scale` or else the `header` shows."""
        if self.scale:
            return find_scale_sentinels(*self.scale)
        return find_export_sentinels(set(map(plain_name, header)))

    def find_candidates(self, header: Sequence[str]) -> list[str]:
        """The names in `header` that are aliases of this column, the best match first."""
        return [n for group in self.known_as for n in header if plain_name(n) in group.split()]

    def find(self, header: Sequence[str], where: str) -> int | None:
        """The column's position in `header`."""
        if self.mapped_to in header and header.count(self.mapped_to) == 1:
            return header.index(self.mapped_to)
        if self.mapped_to == FILE_NAME:
            return None
        names = [plain_name(name) for name in header]
        own = () if self.mapped_to is None else (plain_name(self.mapped_to),)
        for group in own + self.known_as:
            found = [index for index, name in enumerate(names) if name in group.split()]
            if len(found) > 1:
                rivals = " and ".join(f'"{header[index]}"' for index in found)
                raise InputError(
                    f"{where}: {rivals} could each be {self.name}. Rename one, or name the "
                    "right one under `columns` in the config file."
                )
            if found:
                if self.mapped_to is None and names[found[0]] == "letterboxduri":
                    _require_film_uris(names, where)
                return found[0]
        return None


def _require_film_uris(names: Sequence[str], where: str) -> None:
    if "watcheddate" in names:
        raise InputError(
            f'{where}: in Letterboxd\'s diary and reviews, "Letterboxd URI" identifies an entry, '
            'not a film. Use the export\'s ratings.csv, or set columns.ratings.item_id = "Name" in '
            "the config file."
        )


@dataclass(frozen=True)
class Kind:
    name: str
    columns: tuple[Column, ...]
    # A file without a header holds these columns, then at most `spare` more.
    bare_order: tuple[str, ...]
    spare: int = 0
    needs_domain: bool = False

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def required_ids(self) -> list[str]:
        return [
            c.name for c in self.columns if c.role == "id" and (c.required or self.needs_domain)
        ]

    @property
    def repeats_ids(self) -> bool:
        """Whether each id comes many times. Ids are then kept dictionary-encoded."""
        return self.name in ("ratings", "pairs")

    @property
    def rating_scale(self) -> tuple[float, float] | None:
        """None unless the kind has ratings and the settings give their scale."""
        return next((column.scale for column in self.columns if column.scale), None)

    def get_column(self, name: str) -> Column:
        return self.columns[self.names.index(name)]

    def without(self, name: str) -> Kind:
        return replace(self, columns=tuple(c for c in self.columns if c.name != name))

    def match(self, header: Sequence[str], where: str) -> dict[str, int]:
        """The position in `header` of each column that it has."""
        found = {column.name: column.find(header, where) for column in self.columns}
        claimed = {found[c.name] for c in self.columns if c.mapped_to}
        return {
            column.name: index
            for column in self.columns
            if (index := found[column.name]) is not None
            and (column.mapped_to or index not in claimed)
        }

    def lacking(self, present: Iterable[str]) -> list[str]:
        have = set(present)
        return [c.name for c in self.columns if c.required and c.name not in have]

    def require(self, present: Iterable[str], header: Sequence[str], where: str) -> None:
        if lacking := self.lacking(present):
            seen = ", ".join(name[:40] for name in header[:20] if name) or "none"
            raise InputError(
                f"{where}: no {' or '.join(lacking)} column (its columns: {seen}). Add a header "
                f'with that name, or set columns.{self.name}.{lacking[0]} = "..." in the config '
                "file."
            )


_USER_NAMES = (
    "userid",
    "uid 用户id 用户编号 reviewerid customerid memberid",
    "user 用户",
    "username 用户名 reviewer",
)
# Only a post's author is a user: beside a rating, the author is the book's.
_POSTER_NAMES = ("userid", "socialid", f"{_USER_NAMES[1]} authorid", *_USER_NAMES[2:], "author")
_ITEM_NAMES = (
    "itemid",
    "iid 条目id 物品id 商品id 电影id 图书id 书籍id 音乐id movieid bookid musicid filmid songid "
    "albumid productid subjectid businessid",
    # Amazon's item metadata has only the parent, which all variants of a product share.
    "parentasin",
    "asin",
    "item 条目 物品 isbn",
    "movie book product 电影",
    "letterboxduri const tconst animeid seriesanimedbid jokeid",
)
_TIME_NAMES = (
    "timestamp",
    "unixreviewtime ratedat 时间戳 评分时间 完整日期",
    "time datetime createdat 时间 发布时间 评论时间",
    "date reviewtime 日期",
    "daterated",
)
# Beside one of these, a plain "rating" is the site's average.
_PERSONAL_RATING_NAMES = (
    "myrating yourrating 我的评分 个人评分",
    "myscore yourscore mystars personalrating 我的打分",
    "userrating 用户评分",
    "reviewrating reviewerrating memberrating customerrating userstars",
)
_RATING_NAMES = (
    *_PERSONAL_RATING_NAMES,
    "rating",
    "评分 打分 overall stars star starrating bookrating ratings 星级",
    "score rate",
    "userscore reviewscore",
)
_REVIEW_NAMES = ("review", "reviewtext reviewbody 我的短评", "comment 短评 评论", "text")
_TEXT_NAMES = (
    "text",
    "正文 微博正文 微博内容 fulltext posttext",
    "content 内容",
    "body post tweet",
)
_TITLE_NAMES = ("title", "标题 片名 书名 电影名 movietitle booktitle itemname", "name 名称")

_USER = Column("user_id", "id", _USER_NAMES)
_ITEM = Column("item_id", "id", _ITEM_NAMES)
_LISTED_ITEM = replace(_ITEM, known_as=(*_ITEM_NAMES, "id"))
_DOMAIN = Column("domain", "id", ("domain", "领域"), required=False)

RATINGS = Kind(
    "ratings",
    (
        _DOMAIN,
        _USER,
        _ITEM,
        Column("rating", "rating", _RATING_NAMES),
        Column("timestamp", "time", _TIME_NAMES, required=False),
        Column("review", "text", _REVIEW_NAMES, required=False),
        Column("fold", "whole", ("fold",), required=False),
        Column("user_fold", "whole", ("userfold",), required=False),
    ),
    ("user_id", "item_id", "rating", "timestamp"),
    needs_domain=True,
)
POSTS = Kind(
    "posts",
    (
        replace(_USER, known_as=_POSTER_NAMES),
        Column("post_id", "post_id", ("postid", "微博id weiboid tweetid", "id", "mid"), False),
        Column("text", "text", _TEXT_NAMES),
        Column("timestamp", "unused_time", _TIME_NAMES, required=False),
    ),
    ("user_id", "text"),
)
FOLLOWS = Kind(
    "follows",
    (
        Column("follower_id", "id", ("followerid", "follower truster trustor source src from")),
        Column("followee_id", "id", ("followeeid", "followee followedid trustee target dst to")),
        Column("timestamp", "unused_time", _TIME_NAMES, required=False),
    ),
    ("follower_id", "followee_id"),
    spare=1,
)
ITEMS = Kind(
    "items", (_DOMAIN, _LISTED_ITEM, Column("title", "text", _TITLE_NAMES)), ("item_id", "title"), 1
)
ACCOUNTS = Kind(
    "accounts",
    (
        replace(_USER, known_as=("userid", "doubanid 豆瓣id", *_USER_NAMES[1:])),
        Column("social_id", "id", ("socialid", "weiboid weibouid 微博id twitterid")),
    ),
    ("user_id", "social_id"),
)
PAIRS = Kind("pairs", (_DOMAIN, _USER, _ITEM), ("user_id", "item_id"), 2, needs_domain=True)
USERS = Kind("users", (replace(_USER, known_as=(*_USER_NAMES, "id")),), ("user_id",))
ITEM_IDS = Kind("item_ids", (_DOMAIN, _LISTED_ITEM), ("item_id",))

KINDS = {k.name: k for k in (RATINGS, POSTS, FOLLOWS, ITEMS, ACCOUNTS, PAIRS, USERS, ITEM_IDS)}
KNOWN_NAMES = frozenset(
    name for k in KINDS.values() for c in k.columns for name in " ".join(c.known_as).split()
)


def is_personal_rating_name(name: str) -> bool:
    """Whether the column `name` says that it holds the user's own rating."""
    return plain_name(name) in " ".join(_PERSONAL_RATING_NAMES).split()


def kind_named(
    name: str,
    mappings: Mapping[str, Mapping[str, str]],
    rating_scale: tuple[float, float] | None = None,
) -> Kind:
    """The kind of table, with the user's own column names and rating scale."""
    for table in (name, *mappings):
        if table not in KINDS:
            raise InputError(f'There is no table "{table}". The tables are {", ".join(KINDS)}.')
        if unknown := sorted(set(mappings.get(table, ())) - set(KINDS[table].names)):
            known = ", ".join(KINDS[table].names)
            raise InputError(f"columns.{table}.{unknown[0]} is unknown. The columns are {known}.")
    own = mappings.get(name, {})
    columns = tuple(
        replace(c, mapped_to=own.get(c.name), scale=rating_scale if c.role == "rating" else None)
        for c in KINDS[name].columns
    )
    return replace(KINDS[name], columns=columns)
