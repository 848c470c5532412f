import pytest
from jinja2 import UndefinedError

from cmote._paper.tables import ReportTable
from cmote._reporting.html import render_template


def test_undefined_attribute_raises():
    with pytest.raises(UndefinedError, match="new_rows"):
        render_template("audit.html", audit=object(), title="")


def test_paper_template_renders_every_table_and_figure():
    def make_table(title):
        return ReportTable(title, ["Dataset", "Score"], [["<yeast>", 1.5], ["Mean", 1.5]], note=f"Note on {title}.")

    table_names = [*(f"table{number}" for number in range(2, 8)), "welch", "leaking"]
    figures = {f"figure{number}": (f"Caption {number}", f"data:{number}") for number in range(1, 6)}
    html = render_template(
        "paper.html",
        headline="The headline.",
        setup="The setup.",
        claims=make_table("claims"),
        summary=make_table("summary"),
        tables={name: make_table(name) for name in table_names},
        figures=figures,
    )
    for name in [*table_names, "claims", "summary"]:
        assert f"Note on {name}." in html
    for caption, image_url in figures.values():
        assert f'<img src="{image_url}" alt="{caption}">' in html
    assert "&lt;yeast&gt;" in html
    assert '<tr class="highlighted"><th scope="row">Mean</th>' in html
