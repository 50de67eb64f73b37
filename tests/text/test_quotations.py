import pytest

from tests.text.tokens import tokenize_post


@pytest.mark.parametrize(
    "post",
    [
        "lovely RT @desk: market crash\nsecond line",
        "lovely rt@desk market crash",
        "lovely RT: @desk market crash",
        "lovely RT @ann: agreed RT @desk: market crash",
        "lovely QT @desk market crash",
        "lovely MT @desk: market crash",
        "lovely via @desk: market crash",
        "lovely ♻️ @desk: market crash",
        "lovely #Repost @desk with @app market crash",
        "lovely 转发@财经:股市",
        "“@desk: market “crash” today” lovely",
        '"@desk: market crash" lovely',
        'lovely RT <span class="h-card"><a href="/@desk">@<span>desk</span></a></span> market',
        "lovely//<a href='/n/财经'>@财经</a>:股市",
        "> market crash\n\nlovely",
        ">market crash\r\nlovely\r\n>> older crash\r\n> > oldest crash",
        "&gt; market crash\n\nlovely",
        "&amp;gt;market crash\n\nlovely",
        "> RT @desk: market crash\nlovely",
        "<p>&gt; market <i>crash</i> today</p><p>lovely</p>",
        "&gt; market crash<p>lovely",
        "lovely\n\nOn Tue, 3 May 2022, Ann Lee <ann@example.org> wrote:\n> market crash",
        "On Tue, 3 May 2022, Ann Lee <\nann@example.org> wrote:\n> market crash\nlovely",
        "Ann Lee writes:\n> market crash\nlovely",
        "lovely\n-----Original Message-----\nmarket crash",
        "lovely\nFrom: Ann Lee\nSent: Tuesday\n\nmarket crash",
        '<blockquote cite="x"><p>market</p></blockquote>lovely',
        "<BLOCKQUOTE>market<blockquote>older</blockquote>crash</BLOCKQUOTE>lovely",
        "&lt;blockquote&gt;market&lt;/blockquote&gt;lovely",
        "lovely<blockquote>market cra",
        "[quote]market[/quote]lovely[quote]crash[/quote]",
        '[QUOTE="Ann, post: 7"]market[quote=bob]older[/quote]crash[/QUOTE]lovely',
        "[quote author=ann date=1]market[/quote]lovely",
        '[quote:1a2b="ann"]market[/quote:1a2b]lovely',
        "转发理由:lovely \n原始用户: 路人甲\n转发内容: 股市",
        "转发理由：lovely\n转发内容：股市",
        "转发理由:lovely//@路人乙:同意 原始用户: 路人甲 转发内容: 股市",
        "回复 @A_Very_Long_Account_Name_さん:lovely",
        "回复<a href='/n/路人甲'>@路人甲</a>:lovely",
    ],
)
def test_a_quotation_is_dropped_and_the_comment_is_kept(post):
    assert tokenize_post(post) == ["lovely"]


@pytest.mark.parametrize(
    "post",
    [
        "RT @desk: market crash",
        "RT desk: market crash",
        "MT @desk market crash",
        "Reposted from @desk market crash",
        "market crash (via @desk)",
        "转发理由:转发微博\n原始用户: 路人甲\n转发内容: 股市",
        "转发理由:Repost \n原始用户: 路人甲\n转发内容: 股市",
    ],
)
def test_a_repost_without_a_comment_has_no_words(post):
    assert tokenize_post(post) == []


@pytest.mark.parametrize(
    ("post", "expected"),
    [
        ("modern art @museum today", "modern art today"),
        ("RT if you agree", "rt agree"),
        ("7 pm MT @station tonight", "pm mt tonight"),
        ("such a qt @ann darling", "qt darling"),
        ("good recipe via @chef", "good recipe"),
        (">25% agree", "agree"),
        (">_< tired", "tired"),
        (">!butler guilty!<", "butler guilty"),
        ("cats > dogs", "cats dogs"),
        ("On 3 May she wrote: hello", "wrote hello"),
        ("[quote from the film] superb", "quote film superb"),
        ("[quote](https://example.org) superb", "quote superb"),
        ("喜欢转发内容", "喜欢 转发 内容"),
    ],
)
def test_text_that_resembles_a_quotation_is_kept(post, expected):
    assert tokenize_post(post) == expected.split()
