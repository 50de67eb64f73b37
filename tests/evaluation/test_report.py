import csv
import re
from html.parser import HTMLParser

from tests.evaluation.town import HOSTILE_TITLE
from xmf_spark.evaluation.page import write_page
from xmf_spark.evaluation.report import DomainNote, Report, write_csv, write_latex
from xmf_spark.evaluation.statistics import Gain
from xmf_spark.evaluation.tables import DOMAIN, Column, Table
from xmf_spark.evaluation.verdict import Verdict


def table_of(*texts):
    columns = DOMAIN, Column("gain_over_no_posts", "Gain, %", "+.2f")
    gain = Gain(-1.5, -2, -1, -5.9, 0.001)
    rows = tuple(
        {"domain": text, "users": "all", "model": text, "gain_over_no_posts": gain}
        for text in texts
    )
    return Table("t", "Title", "", columns, rows)


def test_csv_disarms_formulas_and_leaves_numbers_alone(tmp_path):
    write_csv(table_of(HOSTILE_TITLE, " @sum(1)", "＝1", "-2+3", "a,\nb"), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    expected = [f"'{HOSTILE_TITLE}", "' @sum(1)", "'＝1", "'-2+3", "a,\nb"]
    assert [row["domain"] for row in rows] == expected
    assert (rows[0]["gain_over_no_posts"], rows[0]["gain_over_no_posts_p"]) == ("-1.5", "0.001")


def test_latex_has_no_command_or_column_from_the_users_text(tmp_path):
    write_latex(table_of(HOSTILE_TITLE, "[1cm] a&b\n\n$x_1^2$ #~ ^^5c"), tmp_path / "t.tex")
    first, second = (tmp_path / "t.tex").read_text("utf-8").splitlines()[7:9]
    assert r"\textbackslash{}input\{secret\} 100\% 肖申克的救赎 & -1.50$^{**}$ \\" in first
    plain = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[][]\}", "", second.rpartition(" & ")[0])
    assert plain == "1cm ab  x12  5c"


def test_the_page_shows_the_users_text_as_text_and_loads_nothing(tmp_path):
    data = {HOSTILE_TITLE: DomainNote("abc", "")}
    verdict, settings = Verdict(False, HOSTILE_TITLE), {"ratings": HOSTILE_TITLE}
    report = Report(verdict, [table_of(HOSTILE_TITLE)], [HOSTILE_TITLE], data, settings, "1")
    write_page(report, tmp_path / "report.html")
    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text("utf-8"))
    assert "svg" in tags
    assert not {"script", "src", "href"} & set(tags)
    assert sum(HOSTILE_TITLE in text for text in texts) == 6
