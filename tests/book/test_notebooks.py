"""What nbval would pass over in silence, and the book's conventions."""

import ast
import json
import re
from pathlib import Path

import nbformat
import numpy as np
import pytest

import notebooks

BOOK = Path(__file__).parents[2] / "book"
CHAPTERS = re.findall(r"file: book/(\w+)$", (BOOK.parent / "_toc.yml").read_text("utf-8"), re.M)


@pytest.fixture(params=sorted(BOOK.glob("*.ipynb")), ids=lambda path: path.stem)
def notebook(request):
    return nbformat.read(request.param, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_every_cell_was_run_in_order(notebook):
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1)), "run make refresh"


def test_no_cell_opts_out(notebook):
    for cell in code_cells(notebook):
        assert not re.search("NBVAL_|PYTEST_VALIDATE", cell.source)
        for tag in cell.metadata.get("tags", []):
            assert not re.match("nbval|raises-exception|skip-execution|remove.cell", tag)


def prose(notebook):
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


def test_roles_stay_on_their_page(notebook):
    roles = re.findall(r"\{(?:eq|ref|numref|prf:ref)\}`(?:[^`]*<)?([\w-]+)>?`", prose(notebook))
    elsewhere = set(roles) - notebooks.labels(notebook)
    assert not elsewhere, "JupyterLab cannot resolve these: write [text](page.ipynb#label)"


def test_chapters_are_linked_by_their_numbers(notebook):
    for number, name in re.findall(r"Chapter (\d+)\]\((\w+)\.ipynb", prose(notebook)):
        assert int(number) == CHAPTERS.index(name) + 1, name


@pytest.mark.parametrize("name", CHAPTERS)
def test_jupyterlab_knows_the_chapter_number(name):
    source = nbformat.read(BOOK / f"{name}.ipynb", as_version=4).cells[0].source
    number = CHAPTERS.index(name) + 1
    assert source.startswith(f'---\nnumbering:\n  enumerator: "{number}.%s"\n---\n')


def test_links_to_labels_become_roles(tmp_path):
    target = "(sec-a)=\n# A\n$$\nx\n$$ (eq-a)\n:name: fig-a\n:label: thm-a"
    cells = [nbformat.v4.new_markdown_cell(target)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "a.ipynb")
    expected = {
        "[(1.1)](a.ipynb#eq-a)": "{eq}`eq-a`",
        "[Fig. 1.1](a.ipynb#fig-a)": "{numref}`fig-a`",
        "[Theorem 3](a.ipynb#thm-a)": "{prf:ref}`Theorem 3 <thm-a>`",
        "[there](a.ipynb#sec-a)": "{ref}`there <sec-a>`",
        "[a heading](a.ipynb#a)": "[a heading](a.ipynb#a)",
    }
    page = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(s) for s in expected])
    notebooks.refer_across_pages(page, tmp_path)
    assert [cell.source for cell in page.cells] == list(expected.values())


def test_something_is_asserted(notebook):
    tree = ast.parse("\n".join(cell.source for cell in code_cells(notebook)))
    assert any(isinstance(node, ast.Assert) for node in ast.walk(tree))


def test_every_figure_has_a_caption_and_alt_text(notebook):
    notebooks.attach_captions(notebook)
    for cell in code_cells(notebook):
        shown = [output.data for output in cell.outputs if "data" in output]
        images = [data for data in shown if "image/png" in data]
        sliders = [data for data in shown if "mf-slider" in data.get("text/html", "")]
        if images or sliders or "mystnb" in cell.metadata:
            assert len(shown) == len(images + sliders) == 1, f"show one figure:\n{cell.source}"
            assert "mystnb" in cell.metadata, f"no {{figure}} block follows:\n{cell.source}"
            assert sliders or cell.metadata.mystnb.image.alt, f"no alt text:\n{cell.source}"


def test_quoted_values_are_stored(notebook):
    notebooks.paste_stored_values(notebook)
    assert not any("{eval}" in cell.source for cell in notebook.cells), "run make refresh"


def test_outputs_hold_nothing_of_the_machine(notebook):
    assert notebook.metadata == notebooks.METADATA, "run make refresh"
    for cell in code_cells(notebook):
        assert "execution" not in cell.metadata
        for output in cell.outputs:
            assert output.output_type != "error"
            assert output.get("name") != "stderr", output.text
            text = output.get("text") or output.data.get("text/plain", "")
            assert not re.search(r"(?<![\w/)])/[a-zA-Z]\w+/[\w.]|\b[A-Z]:\\| at 0x", text), text


def test_refresh_stores_outputs_and_quoted_values(tmp_path):
    path = tmp_path / "chapter.ipynb"
    cells = [
        nbformat.v4.new_code_cell("x = 1 / 3\nprint(round(x, 1))", metadata={"scrolled": True}),
        nbformat.v4.new_markdown_cell('A third is {eval}`f"{x:.2f}"`.\n\n:::{solution-start} a'),
        nbformat.v4.new_code_cell("x = 2"),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    notebooks.refresh(path)

    stored = nbformat.read(path, as_version=4)
    assert str(tmp_path) not in json.dumps(stored)
    assert stored.cells[0].outputs[0].text == "0.3\n"
    assert stored.cells[0].metadata == {}
    assert stored.cells[2].metadata.jupyter.source_hidden
    notebooks.paste_stored_values(stored)
    assert stored.cells[1].source.startswith("A third is 0.33.")


def test_refresh_leaves_a_failing_notebook_alone(tmp_path):
    path = tmp_path / "chapter.ipynb"
    cells = [nbformat.v4.new_markdown_cell("{eval}`missing`")]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="NameError"):
        notebooks.refresh(path)
    assert path.read_bytes() == before


def computed(name):
    """All the text that a chapter's code has produced, in its cells and in its prose."""
    texts = []
    for cell in nbformat.read(BOOK / f"{name}.ipynb", as_version=4).cells:
        texts += [output.get("text", "") for output in cell.get("outputs", [])]
        quoted = cell.metadata.get("user_expressions", [])
        texts += [each["result"]["data"]["text/plain"] for each in quoted]
    return " ".join(texts)


INDEX = (BOOK / "appendix/paper_index.md").read_text("utf-8")


@pytest.mark.parametrize(
    "row",
    re.findall(r"^\| .*\{(?:num)?ref\}.*", INDEX, re.M),
    ids=lambda row: row.split(" | ")[0][2:],
)
def test_the_index_quotes_only_numbers_that_its_chapters_computed(row):
    labels = set(re.findall(r"ref\}`(?:[^`]*<)?([\w-]+)>?`", row))
    sources = [
        name
        for name in CHAPTERS
        if labels & notebooks.labels(nbformat.read(BOOK / f"{name}.ipynb", as_version=4))
    ]
    assert sources
    found = [float(x) for name in sources for x in re.findall(r"\d+\.\d+", computed(name))]
    for number, decimals in re.findall(r"(\d+\.(\d\d+))", row.split(" | ")[-1]):
        assert float(number) in np.round(found, len(decimals)), f"{number} is not in {sources}"
