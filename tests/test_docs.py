"""The examples in the README, the docs and the docstrings run."""

import doctest
import re
import runpy
from pathlib import Path

import pytest

import shoal

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text())]
# Every estimator must have an example.
DOCUMENTED = [
    name
    for name in shoal.__all__
    if hasattr(getattr(shoal, name), "partial_fit") or ">>>" in (getattr(shoal, name).__doc__ or "")
]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in EXAMPLE.findall(page.read_text()):
        exec(compile(example, page.name, "exec"), namespace)


@pytest.mark.parametrize("name", DOCUMENTED)
def test_docstring(name):
    example = doctest.DocTestParser().get_doctest(
        getattr(shoal, name).__doc__, {name: getattr(shoal, name)}, name, None, 0
    )
    result = doctest.DocTestRunner().run(example)
    assert result.attempted > 0
    assert result.failed == 0


def test_the_reference_is_current(capsys):
    runpy.run_path(str(ROOT / "docs/reference.py"), run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs/reference.md").read_text()


def test_the_picture_can_be_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["", str(tmp_path / "methods.png")])
    assert len(runpy.run_path(str(ROOT / "examples/methods.py"))["figure"].axes) == 18
