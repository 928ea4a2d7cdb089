from pathlib import Path

import pytest

import mfbook as mf

MANUAL = (Path(__file__).parents[1] / "book/appendix/api.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", mf.__all__)
def test_a_public_name_is_in_the_manual_and_has_an_example(name):
    assert f":: {name}\n" in MANUAL.replace("()", "")
    assert ">>> " in getattr(mf, name).__doc__
