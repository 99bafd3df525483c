"""The manual's `python` blocks run. A block that is not meant to run is marked `py`."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    try:
        for block in BLOCK.finditer(text):
            padding = "\n" * text.count("\n", 0, block.start(1))  # tracebacks give the page's lines
            exec(compile(padding + block[1], str(page), "exec"), namespace)
    finally:
        plt.close("all")


def test_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
