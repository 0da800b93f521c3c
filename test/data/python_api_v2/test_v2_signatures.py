"""Every name and argument of release 0.2.0, which later releases may only add to."""

import ast
import inspect
from pathlib import Path

import pytest

import kiln
import kiln.torch

STUB = Path(kiln.__file__).with_name("_core.pyi")
FROZEN = Path(__file__).with_name("core.pyi")
TORCH = {
    "KilnConfig": "bits group zero_point * format head_bits exclude fuse options",
    "ParallelExperts": "whole group * split",
    "compile_bundle": "model target options *",
    "from_pretrained": "name_or_path * gguf_file dtype device quantization_config fuse options "
    "ignore",
    "load": "model path * fuse keep_names options ignore device",
    "parallelize": "model group * experts",
    "quantize": "model * bits group zero_point all_codes format exclude fuse keep_names options",
}


def declarations(body, prefix=""):
    """Each name, with its positional arguments and the defaults of all its arguments."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield prefix + node.name, [], {}
            yield from declarations(node.body, f"{prefix}{node.name}.")
        elif isinstance(node, ast.FunctionDef):
            given = node.args
            names = [each.arg for each in given.posonlyargs + given.args]
            defaults = dict.fromkeys(names) | dict(
                zip(names[::-1], given.defaults[::-1], strict=False)
            )
            defaults |= {a.arg: d for a, d in zip(given.kwonlyargs, given.kw_defaults, strict=True)}
            yield prefix + node.name, names, {k: d and ast.unparse(d) for k, d in defaults.items()}
        elif isinstance(node, ast.Assign):
            yield prefix + node.targets[0].id, [], {}


def test_the_stub_still_declares_all_that_it_did():
    today = list(declarations(ast.parse(STUB.read_text()).body))
    frozen = list(declarations(ast.parse(FROZEN.read_text()).body))
    assert len(frozen) > 250
    for name, positional, defaults in frozen:
        assert any(
            own == name
            and own_positional[: len(positional)] == positional
            and all(key in own_defaults for key in defaults)
            and all(defaults.get(key) in (None, value) for key, value in own_defaults.items())
            and all(value or key in defaults for key, value in own_defaults.items())
            for own, own_positional, own_defaults in today
        ), name


@pytest.mark.parametrize("name", TORCH)
def test_kiln_torch_takes_the_same_arguments(name):
    positional, keywords = (part.split() for part in TORCH[name].split("*"))
    parameters = inspect.signature(getattr(kiln.torch, name)).parameters
    assert list(parameters)[: len(positional)] == positional
    assert set(keywords) <= set(parameters)
