import pytest

from tests.text.tokens import tokenize_post

SPLIT_LINK = (
    '<a href="https://example.social/long/path" rel="nofollow"><span class="invisible">https://'
    '</span><span class="{}">example.social/lo</span><span class="invisible">ng/path</span></a>'
)


@pytest.mark.parametrize(
    "post",
    [
        '<h2 id="top">green</h2><table><tr><td nowrap>tea</td></tr></table>',
        "<ol><li><strong>green</strong></li><li><EM>tea</EM></li></ol>",
        "<b>green</b><i>tea</i>",
        "<b>g</b>reen t<wbr>ea",
        "<font color=red size=3>green</font><hr/>tea",
        '<img alt="left > right" src="cup.png">green tea',
        '<custom-card data-kind="drink">green</custom-card>tea',
        "<style>.cup { color: red }</style>green<!-- hidden note --> <script>run()</script>tea",
        'green tea <a href="https://example.org/trunc',
        f"<p>green {SPLIT_LINK.format('ellipsis')} tea</p>",
        f"<p>green{SPLIT_LINK.format('')}tea</p>",
        '<a href="https://example.org/x">example.org/x…</a> green <a href="/x">tea</a>',
        '<a class="u-url mention" href="/@ann">@<span>ann</span></a> green #<span>tea</span>',
        "@ann@example.social green @bob.bsky.social tea",
        "green example.org/some/page tea!pic.twitter.com/Ab12",
        "&lt;p class=&quot;note&quot;&gt;green &lt;strong&gt;tea&lt;/strong&gt;&lt;/p&gt;",
        "&amp;lt;strong&amp;gt;green&amp;nbsp;tea&amp;#x200B;&hellip;&rightarrow;",
        "[green](https://example.org/Tea_(drink)),tea",
        '[green](/wiki/page "Page title") ![photo](images/cup.png) **tea**',
        "[url=https://example.org]green[/url] [color=red][b]tea[/b][/color]",
        "[img]https://example.org/cup.png[/img]green [size=3]tea[/size]",
    ],
)
def test_markup_is_reduced_to_the_displayed_text(post):
    assert tokenize_post(post) == ["green", "tea"]


@pytest.mark.parametrize(
    ("post", "expected"),
    [
        ("caf&eacute; &#x7535;&#24433;", "café 电影"),
        ("rock&amp;roll; &#xD83D;&#99999999999;", "rock roll"),
        ("<ruby>映画<rt>えいが</rt></ruby>を", "映画"),
    ],
)
def test_entities_and_ruby_text_give_the_displayed_words(post, expected):
    assert tokenize_post(post) == expected.split()


@pytest.mark.parametrize(
    ("post", "expected"),
    [
        ("<Love Story> <Big Fish> <Leon>", "love story big fish leon"),
        ("love <3 cats > dogs", "love cats dogs"),
        ("[微笑](开心)", "开心"),
        ("[Code Black] drama", "code black drama"),
        ('<a href="/x">Node.js</a>', "node js"),
    ],
)
def test_text_that_resembles_markup_is_kept(post, expected):
    assert tokenize_post(post) == expected.split()
