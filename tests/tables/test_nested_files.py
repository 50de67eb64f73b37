"""Nested JSON, struct columns and the sites' exports."""

import json

import pyarrow as pa
import pytest
from pyarrow import orc, parquet

from tests.tables.parsing import cells, parse, problems, saved
from xmf_spark.errors import InputError
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.tables import limits
from xmf_spark.tables.reader import read_posts

POSTS = [("71", "night bus"), ("72", "plum jam")]


def to_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parse_posts(path, *names, **options):
    """The posts that have a text. The test fails on a bad row."""
    rows = parse(path, "posts", **options)
    assert problems(rows) == {}
    return cells([row for row in rows if row["text"]], *(names or ("user_id", "text")))


def make_bluesky_post(did, text):
    author = {"did": did, "handle": "someone.example"}
    return {"uri": f"at://{did}/1", "author": author, "record": {"text": text}}


V1_TWEETS = [
    {
        "id": 1,
        "user": {"id_str": "71", "name": "Ann"},
        "text": "night b…",
        "extended_tweet": {"full_text": "night bus"},
        "retweeted": True,
    },
    {
        "id": 2,
        "user": {"id_str": "72", "name": "Bo"},
        "text": "plum jam",
        "quoted_status": {"text": "rates fall", "user": {"id_str": "9"}},
    },
    {
        "id": 3,
        "user": {"id_str": "71", "name": "Ann"},
        "text": "rates fall",
        "retweeted_status": {"text": "rates fall", "user": {"id_str": "9"}},
    },
]
V2_TWEETS = [
    {"id": "1", "author_id": "71", "text": "night…", "note_tweet": {"text": "night bus"}},
    {"id": "2", "author_id": "72", "text": "plum jam", "referenced_tweets": [{"type": "quoted"}]},
    {"id": "3", "author_id": "71", "text": "rates", "referenced_tweets": [{"type": "retweeted"}]},
]
TOOTS = [
    {"id": "1", "account": {"id": "71", "acct": "ann"}, "content": "night bus", "reblog": None},
    {"id": "2", "account": {"id": "72", "acct": "bo"}, "content": "plum jam", "reblog": None},
    {"id": "3", "account": {"id": "71"}, "content": "rates", "reblog": {"content": "rates"}},
]
SUBMISSIONS = [
    {"id": "a", "author": "71", "title": "night bus", "selftext": ""},
    {"id": "b", "author": "72", "title": "plum jam", "selftext": "[removed]"},
]
INCLUDES = {"tweets": [{"id": "8", "author_id": "9", "text": "rates fall"}]}

EXPORTS = {
    "v1.1 stream": to_lines(*V1_TWEETS),
    "v1.1 search": json.dumps({"statuses": V1_TWEETS, "search_metadata": {}}, indent=1),
    "v2 pages": to_lines(
        {"meta": {"result_count": 0}},
        {"data": V2_TWEETS[:1], "includes": INCLUDES, "errors": [{"title": "Not Found"}]},
        {"data": V2_TWEETS[1:], "meta": {"result_count": 2}},
    ),
    "v2 list of pages": json.dumps([{"data": V2_TWEETS[:2]}, {"data": V2_TWEETS[2:]}]),
    "v2 indented pages": "\n".join(json.dumps({"data": [t]}, indent=2) for t in V2_TWEETS),
    "v2 stream": to_lines(*({"data": tweet, "includes": INCLUDES} for tweet in V2_TWEETS)),
    "mastodon pages": to_lines(TOOTS[:1], TOOTS[1:]),
    "mastodon outbox": json.dumps(
        {
            "@context": ["https://www.w3.org/ns/activitystreams"],
            "id": "outbox.json",
            "orderedItems": [
                *({"type": "Create", "actor": u, "object": {"content": t}} for u, t in POSTS),
                {"type": "Announce", "actor": "71", "object": "https://example.org/9"},
            ],
        }
    ),
    "bluesky feed": to_lines(
        {"feed": [{"post": make_bluesky_post(*post)} for post in POSTS], "cursor": "x"},
        {
            "feed": [
                {
                    "post": make_bluesky_post("9", "rates fall"),
                    "reason": {"$type": "app.bsky.feed.defs#reasonRepost"},
                }
            ]
        },
    ),
    "bluesky jetstream": to_lines(
        {"did": "71", "commit": {"rkey": "k", "record": {"subject": {"uri": "at://9/1"}}}},
        *({"did": u, "commit": {"rkey": u, "record": {"text": t}}} for u, t in POSTS),
    ),
    "reddit dump": to_lines(*SUBMISSIONS),
    "reddit listing": json.dumps(
        {"kind": "Listing", "data": {"children": [{"kind": "t3", "data": s} for s in SUBMISSIONS]}}
    ),
    "weibo api": to_lines(
        *(
            {"mid": u, "user": {"id": u}, "text": t, "retweeted_status": {"text": "rates fall"}}
            for u, t in POSTS
        )
    ),
    "posts by user": to_lines(*({"user_id": u, "posts": [{"text": t}]} for u, t in POSTS)),
    "flattened csv": "user.name,user.id_str,text,extended_tweet.full_text,retweeted_status.id\n"
    "Ann,71,night b…,night bus,\nBo,72,plum jam,,\nAnn,71,rates fall,,8\n",
    "csv with a flag": "user_id;text;is_retweet\n71;night bus;FALSE\n72;plum jam;0\n7;rates;True\n",
}


@pytest.mark.parametrize("export", EXPORTS)
def test_each_export_gives_the_authors_own_whole_posts(tmp_path, export):
    assert parse_posts(saved(tmp_path, EXPORTS[export], "export")) == POSTS


def test_a_submission_is_its_title_and_body(tmp_path):
    content = to_lines({"author": "71", "title": "night bus", "selftext": "late again"})
    assert parse_posts(saved(tmp_path, content)) == [("71", "night bus\nlate again")]


def test_fields_that_first_appear_after_the_inspected_records_count(tmp_path):
    filler = [{"user": {"id_str": "5"}, "text": "x" * 1000}] * 300
    posts = parse_posts(saved(tmp_path, to_lines(*filler, *V1_TWEETS)), "post_id", "text")
    assert posts[300:] == [("1", "night bus"), ("2", "plum jam")]


def test_each_row_of_a_page_has_its_own_number_and_not_the_id_of_the_page(tmp_path):
    page = {"id": "p", "data": [{"author_id": u, "text": t} for u, t in POSTS]}
    rows = parse(saved(tmp_path, to_lines(page) + "{oops\n" + to_lines({"error": 429})), "posts")
    assert cells(rows, "_line", "post_id") == [(1, None), (2, None)]
    assert problems(rows) == {3: "line 2 is not valid JSON: {oops", 4: 'line 3 has no "data" list'}


@pytest.mark.parametrize(
    "record",
    [
        {"user_id": "71", "comments": [{"text": "rates fall"}]},
        {"user_id": "71", "quoted_status": {"text": "rates fall"}},
        {"user_id": "71", "retweeted_status": {"text": "rates fall"}},
    ],
)
def test_a_text_in_another_object_is_not_given_to_the_outer_user(tmp_path, record):
    with pytest.raises(InputError, match="no text column"):
        parse(saved(tmp_path, to_lines(record)), "posts")


def test_two_lists_that_both_fit_need_a_path(tmp_path):
    sent, seen = ([{"user_id": u, "text": t}] for u, t in POSTS)
    path = saved(tmp_path, to_lines({"sent": sent, "seen": seen}))
    with pytest.raises(InputError, match=r'"sent" and "seen".*columns\.posts\.text'):
        parse(path, "posts")
    assert parse_posts(path, columns={"text": "seen.text"}) == POSTS[1:]


def test_dotted_names_reach_any_depth(tmp_path):
    record = {"who": {"card": {"no": "u"}}, "film": {"id": 7}, "vote": {"stars": {"given": 4}}}
    columns = {"user_id": "who.card.no", "rating": "vote.stars.given"}
    assert cells(parse(saved(tmp_path, to_lines(record)), columns=columns)) == [("u", "7", 4.0)]


def test_a_list_longer_than_the_limit_of_one_object_is_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_JSON_VALUE", 300_000)
    posts = [(str(number), "é" * 100) for number in range(3000)]
    records = [{"user_id": u, "text": t} for u, t in posts]
    assert parse_posts(saved(tmp_path, json.dumps(records, indent=1))) == posts
    with pytest.raises(InputError, match="limit of 300,000 characters"):
        parse(saved(tmp_path, json.dumps({"data": records}, indent=1)), "posts")


@pytest.mark.parametrize("end", ['{"user_id": "72", "te', ""])
def test_a_truncated_list_is_refused_with_its_line(tmp_path, end):
    with pytest.raises(InputError, match="line 3: not valid JSON"):
        parse(saved(tmp_path, '[\n{"user_id": "71", "text": "a"},\n' + end), "posts")


def save_archive_table(directory, file_name, table, envelope, *records):
    content = json.dumps([{envelope: record} for record in records], indent=2)
    return saved(directory, f"window.YTD.{table} = {content}", f"data/{file_name}.js")


def make_archived_tweet(id, text):
    time = f"Mon Jan 06 09:00:0{id} +0000 2025"
    return {"id": id, "id_str": id, "full_text": text, "created_at": time, "retweeted": False}


def test_an_x_archive_gives_only_its_owners_posts(tmp_path):
    long_text = "night bus & " * 30
    truncated = make_archived_tweet("1", long_text.replace("&", "&amp;")[:270] + "… https://t.co/a")
    note = {"createdAt": "2025-01-06T09:00:00.000Z", "core": {"text": long_text}}
    for arguments in [
        ("account", "account.part0", "account", {"accountId": "71", "username": "ann"}),
        ("tweets", "tweets.part0", "tweet", truncated),
        ("tweets-part1", "tweets.part1", "tweet", make_archived_tweet("2", "plum jam…")),
        ("note-tweet", "note_tweet.part0", "noteTweet", note),
        ("like", "like.part0", "like", {"tweetId": "8", "fullText": "rates fall"}),
        ("deleted-tweets", "deleted_tweets.part0", "tweet", make_archived_tweet("3", "oops")),
        ("community-tweet", "community_tweet.part0", "tweet"),
    ]:
        save_archive_table(tmp_path, *arguments)
    saved(tmp_path, 'window.__THAR_CONFIG = {"userInfo": {}}', "data/manifest.js")
    saved(tmp_path, "(function(){})()", "assets/js/main.js")
    saved(tmp_path, b"\0\1\2\xff", "data/tweets_media/1-clip.m4v")
    assert sorted(parse_posts(tmp_path, "user_id", "post_id", "text")) == [
        ("71", "1", long_text),
        ("71", "2", "plum jam…"),
    ]


def test_tweets_without_their_account_need_a_file_name_mapping(tmp_path):
    path = save_archive_table(
        tmp_path, "ann", "tweet.part0", "tweet", make_archived_tweet("1", "a")
    )
    with pytest.raises(InputError, match=r"account\.js.*\{file\}"):
        parse(path, "posts")
    assert parse_posts(path, columns={"user_id": "{file}"}) == [("ann", "a")]


@pytest.mark.parametrize("post_fields", [{}, {"user_id": ""}, {"user_id": "5550001111"}])
def test_weibo_spiders_json_names_the_author_once(tmp_path, post_fields):
    user = {"id": "5550001111", "nickname": "小王", "description": "你好"}
    weibo = [{"id": "Ab", "content": "早安", "publish_time": "1970-01-01 00:01", **post_fields}]
    saved(tmp_path, json.dumps({"user": user, "weibo": weibo}, indent=4), "小王/5550001111.json")
    saved(tmp_path, "用户信息\n用户昵称：小王\n\n微博内容：\n早安\n", "小王/5550001111.txt")
    saved(tmp_path, json.dumps({"user": {"id": "5"}, "weibo": []}, indent=4), "小李/5.json")
    assert parse_posts(tmp_path, "user_id", "post_id", "text", "timestamp") == [
        ("5550001111", "Ab", "早安", 60)
    ]


def make_struct_table(records):
    return pa.Table.from_struct_array(pa.array(records))


STRUCT_EXPORTS = {
    "v1.1": V1_TWEETS,
    "v2": V2_TWEETS,
    "mastodon": TOOTS,
    "reddit": [{"kind": "t3", "data": submission} for submission in SUBMISSIONS],
}


@pytest.mark.parametrize("write", [parquet.write_table, orc.write_table])
@pytest.mark.parametrize("export", STRUCT_EXPORTS)
def test_struct_columns_are_read_like_json(tmp_path, write, export):
    write(make_struct_table(STRUCT_EXPORTS[export]), str(tmp_path / "posts"))
    assert parse_posts(tmp_path / "posts") == POSTS


def test_a_top_level_column_beats_a_struct_field_unless_that_is_mapped(tmp_path):
    row = {"uid": "a", "user": {"id": "b"}, "item": {"id": "i"}, "rating": 4}
    path = tmp_path / "ratings"
    parquet.write_table(make_struct_table([row, row | {"user": None}]), path, row_group_size=1)
    assert cells(parse(path), "user_id", "item_id") == [("a", "i")] * 2
    assert cells(parse(path, columns={"user_id": "user.id"}), "user_id") == [("b",), (None,)]


@pytest.mark.parametrize("export", STRUCT_EXPORTS)
def test_a_data_frame_of_structs_is_read_like_json(spark, export):
    frame = spark.createDataFrame(make_struct_table(STRUCT_EXPORTS[export]))
    posts = read_posts(spark, InputSettings(), frame).frame.collect()
    assert sorted(map(tuple, posts)) == POSTS


def test_a_dotted_mapping_works_for_parquet_and_the_catalog(spark, tmp_path):
    table = make_struct_table(V1_TWEETS)
    parquet.write_table(table, tmp_path / "posts.parquet")
    spark.createDataFrame(table).createOrReplaceTempView("nested_tweets")
    inputs = InputSettings(columns={"posts": {"user_id": "user.name"}})
    for source in (str(tmp_path / "posts.parquet"), "table:nested_tweets"):
        posts = read_posts(spark, inputs, source).frame.collect()
        assert sorted(map(tuple, posts)) == [("Ann", "night bus"), ("Bo", "plum jam")]


@pytest.mark.parametrize(
    "response",
    [
        {"took": 2, "hits": {"total": 1, "hits": [{"_source": {"user_id": "u", "text": "jam"}}]}},
        {"data": {"posts": {"edges": [{"node": {"user_id": "u", "text": "jam"}}]}}},
    ],
    ids=["Elasticsearch", "GraphQL"],
)
def test_a_query_response_needs_no_mapping(tmp_path, response):
    rows = parse(saved(tmp_path, json.dumps(response)), "posts")
    assert cells(rows, "user_id", "text") == [("u", "jam")]
