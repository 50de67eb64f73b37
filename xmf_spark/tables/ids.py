"""Ids that were spelled as floats, and ids that are placeholders for deleted accounts.

Each rule has an Arrow form and a Spark SQL form, because either may read a table's ids.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

IS_ROUNDED = "was rounded by a spreadsheet or a float type; export the column as text"
# The columns that identify a user.
ACCOUNT_COLUMNS = ("user_id", "social_id", "follower_id", "followee_id")

_INTEGER = "-?(?:0|[1-9][0-9]*)"
# Exactly three zeros may follow a thousands separator.
_WHOLE_FLOAT = f"^({_INTEGER})(?:[.](?:00?|00000*)|,0)$"
# 12e34 has neither a point nor a plus sign, and is a hexadecimal id.
_SCIENTIFIC = "^-?[0-9](?:[.,]([0-9]+)[eE][+]?|[eE][+])([0-9]{1,3})$"
# A double holds every integer below this.
_EXACT_LIMIT = 2**53
# Default formats print at least six significant digits, so R's 1e+05 is exact.
_MAX_EXACT_EXPONENT = 5

_DELETED_WORDS = "deleted|removed|suspended|unavailable|unknown|anonymous|已注销|已註銷"
_DELETED_ACCOUNT = (
    rf"(?i)^(?:(?:/?u/)?[\[(<](?:{_DELETED_WORDS})(?:[ _](?:user|account))?[\])>]"
    r"|deleted[ _-](?:user|account)|(?:user|account)[ _-]deleted"
    "|(?:用户|账号|帐号|该用户|该账号)?已注销(?:用户)?)$"
)


def normalize_ids(ids: pa.Array, column_name: str) -> tuple[pa.Array, pa.Array | None]:
    """Respell whole floats as integers: 4411.0 and 4.411e+03 are 4411.

    Returns the ids, with null for those that lost digits, and a mask of these (None if no id is
    spelled as a float).
    """
    is_float = pc.match_substring_regex(ids, f"{_WHOLE_FLOAT}|{_SCIENTIFIC}").fill_null(False)
    if not is_float.true_count:
        return ids, None
    floats = ids.filter(is_float)
    integers = pc.replace_substring_regex(floats, _WHOLE_FLOAT, r"\1")
    is_scientific = pc.equal(integers, floats)
    expanded = pa.array(map(_expand_scientific, floats.filter(is_scientific).to_pylist()), ids.type)
    integers = pc.replace_with_mask(integers, is_scientific, expanded)
    is_exact = pc.less(pc.abs(integers.cast(pa.float64())), float(_EXACT_LIMIT)).fill_null(False)
    if column_name in ("item_id", "domain") and not _are_numbers(ids.filter(pc.invert(is_float))):
        # Among titles or versions, 2.0 is a name. Spark SQL never reads these two columns.
        integers = floats
    normalized = pc.replace_with_mask(ids, is_float, pc.if_else(is_exact, integers, None))
    return normalized, pc.and_(is_float, normalized.is_null())


def build_normalized_id_sql(text: str) -> str:
    """The SQL form of `normalize_ids` for the expression `text`: null if the id lost digits."""
    number = f"try_cast(replace({text}, ',', '.') as double)"
    fraction, exponent = (f"regexp_extract({text}, '{_SCIENTIFIC}', {group})" for group in (1, 2))
    integer = f"if(abs({number}) < {_EXACT_LIMIT} and {number} % 1 = 0, bigint({number}), null)"
    has_all_digits = f"int({exponent}) <= greatest({_MAX_EXACT_EXPONENT}, length({fraction}))"
    may_be_float = " or ".join(f"contains({text}, '{sign}')" for sign in ".,+")
    return (
        f"case when not ({may_be_float}) then {text} "
        f"when {text} rlike '{_WHOLE_FLOAT}' then string({integer}) "
        f"when {text} rlike '{_SCIENTIFIC}' then if({has_all_digits}, string({integer}), null) "
        f"else {text} end"
    )


def find_deleted_accounts(ids: pa.Array) -> pa.Array:
    """A mask of the ids that a site shows in place of every deleted account's own."""
    if isinstance(ids, pa.DictionaryArray):
        is_deleted = find_deleted_accounts(ids.dictionary)
        if not is_deleted.true_count:
            return pa.nulls(len(ids), pa.bool_()).fill_null(False)
        return is_deleted.take(ids.indices).fill_null(False)
    return pc.match_substring_regex(ids, _DELETED_ACCOUNT).fill_null(False)


def build_deleted_account_sql(column_name: str) -> str:
    """The SQL form of `find_deleted_accounts`."""
    return f"{column_name} rlike r'{_DELETED_ACCOUNT}'"


def _are_numbers(ids: pa.Array) -> bool:
    return not pc.match_substring_regex(ids, "[^-0-9]").true_count


def _expand_scientific(text: str) -> str | None:
    """None unless `text` is an integer and shows every digit of it."""
    match = re.match(_SCIENTIFIC, text)
    assert match is not None
    number = float(text.replace(",", "."))
    has_all_digits = int(match[2]) <= max(_MAX_EXACT_EXPONENT, len(match[1] or ""))
    return str(int(number)) if has_all_digits and number.is_integer() else None
