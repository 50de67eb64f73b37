"""What weibo-crawler and weiboSpider leave in their directories."""

import re
from collections.abc import Callable, Sequence

from xmf_spark.errors import InputError
from xmf_spark.tables.kinds import plain_name
from xmf_spark.tables.source_file import SourceFile

_PROFILES = re.compile(r"用户id,昵称,性别,(?!.*(正文|内容))")
_REPORT = re.compile(r"用户信息[:：]?\s+用户昵称：")
# The list of accounts to crawl, to which both crawlers write their progress.
_ACCOUNT_LIST = re.compile(r".*/user_id_list\w*\.txt")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
# How many fields a weibo-crawler release may write for a post without naming them in the header.
_MAX_UNNAMED_FIELDS = 3


def author_of(file: SourceFile, header: Sequence[str]) -> str | None:
    """They write one file for each user, named by the user's number."""
    by_crawler = {"正文", "微博正文", "bid"} & set(map(plain_name, header))
    is_account = re.fullmatch(r"(?!20[0-9]{6}$)[0-9]{5,}", file.stem)
    return file.stem if by_crawler and is_account else None


def adds_no_posts(file: SourceFile, start: str) -> bool:
    """Whether it is a table of profiles or accounts, or weiboSpider's copy of a table as prose."""
    if not _REPORT.match(start):
        return bool(_PROFILES.match(start) or _ACCOUNT_LIST.fullmatch(file.path))
    if not any(file.has_sibling(f"{file.stem}.{suffix}") for suffix in ("csv", "json")):
        raise InputError(
            f"{file.path} is weiboSpider's text report, which is no table. Crawl with csv or json "
            "in its write_mode."
        )
    return True


def make_row_aligner(header: list[str]) -> Callable[[list[str]], list[str]] | None:
    """For weibo-crawler's header, a function that removes the fields that it does not name.

    Some releases write the Live Photo URL, before the date, and omit it from the header. Runs of
    several releases append to one file, so each row is aligned by its own date.
    """
    if header[:3] != ["id", "bid", "正文"]:
        return None
    date_index = header.index("日期") if "日期" in header else len(header)

    def align_row(cells: list[str]) -> list[str]:
        # A repost has the unnamed fields twice: its own, and its source's.
        if len(cells) > len(header) + 2 * _MAX_UNNAMED_FIELDS:
            return cells
        candidates = cells[date_index : date_index + _MAX_UNNAMED_FIELDS + 1]
        shift = next((index for index, cell in enumerate(candidates) if _DATE.match(cell)), 0)
        return (cells[:date_index] + cells[date_index + shift :])[: len(header)]

    return align_row
