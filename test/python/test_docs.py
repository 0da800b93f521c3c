"""The code in the manual works as it is written, outside the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

import kiln
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
# Building and installing have happened before these tests start.
PREPARATION = re.compile(r"^.*(tools/dev |pip install ).*$", re.MULTILINE)


def blocks(page, *languages):
    found = BLOCK.findall(page.read_text())
    return [code for left_out, language, code in found if language in languages and not left_out]


def pages_with(*languages):
    chosen = [page for page in PAGES if blocks(page, *languages)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.stem)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pages_with("sh", "python")
def test_the_commands_run(page, tmp_path):
    shell = PREPARATION.sub("", "".join(blocks(page, "sh")))
    python = "".join(blocks(page, "python"))
    if MODEL in shell + python:
        try:
            hf_hub_download(MODEL, "config.json")
        except OSError as error:
            pytest.skip(f"the model cannot be fetched: {error}")
    for folder in ("build", "docs", "test", "tools"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    programs = f"{Path(kiln.__file__).parents[1] / 'bin'}:{Path(sys.executable).parent}"
    environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}
    for command in (["bash", "-euc", shell], [sys.executable, "-c", python]):
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)


@pages_with("c", "cpp")
def test_compiled_code_is_an_excerpt_of_a_file_that_is_built(page):
    files = [*(ROOT / "docs/examples").glob("*.c*"), *(ROOT / "lib").rglob("*.cc")]
    sources = " ".join(word for file in files for word in file.read_text().split())
    for code in blocks(page, "c", "cpp"):
        assert " ".join(code.split()) in sources, code


def test_the_json_of_an_operation_is_one():
    (text,) = blocks(ROOT / "docs/files.md", "json")
    assert kiln.supports(kiln.Operation.from_json(text), kiln.Target("h100"))


def test_every_block_names_its_language_and_every_link_has_its_target():
    for page in PAGES:
        assert not blocks(page, ""), page
        prose = BLOCK.sub("", page.read_text())
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page}: {path}"
            assert not anchor or anchor in anchors_of(target), f"{page}: {path}#{anchor}"
