import importlib.metadata
import subprocess
import sys
from pathlib import Path

import pytest

import kiln

PACKAGE = Path(kiln.__file__).parent


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_the_wheel_is_typed_and_exports_all_of_its_module():
    assert importlib.metadata.version("kiln-jit") == kiln.__version__
    assert (PACKAGE / "py.typed").exists()
    assert set(kiln.__all__) == {name for name in dir(kiln._core) if name[0] != "_"} | {
        "__version__"
    }


def test_the_wheel_has_the_licences_of_what_it_links():
    names = {each.stem for each in (PACKAGE / "licenses").iterdir()}
    assert {"llvm-19-dev", "Apache-2.0", "libcli11-dev", "nanobind", "robin_map"} <= names


def test_a_type_checker_knows_the_module_from_its_stub(tmp_path):
    (tmp_path / "user.py").write_text("""
import kiln

class Mine:
    def __dlpack__(self) -> object: ...

def use(kernel: kiln.GemvKernel, any_kernel: kiln.Kernel) -> None:
    kernel.launch(Mine(), Mine(), Mine())
    any_kernel.launch(x=Mine(), alpha=2)
    kernel.launch("text", Mine(), Mine())
""")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "user.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert [line.split(":")[1] for line in report.splitlines() if ": error" in line] == ["10"]


def test_the_command_is_the_program():
    (script,) = importlib.metadata.entry_points(group="console_scripts", name="kiln")
    command = [sys.executable, "-c", f"import {script.module} as m; m.{script.attr}()"]
    assert '"device_name"' in run(*command, "target", "h100", "--json")
    assert subprocess.run([*command, "target", "h7"], capture_output=True).returncode == 2


def test_importing_needs_no_pytorch():
    assert run(sys.executable, "-c", "import sys, kiln; print('torch' in sys.modules)") == "False\n"


@pytest.mark.parametrize("order", ["kiln, torch", "torch, kiln"])
def test_it_works_beside_pytorch_in_either_order(order):
    script = f"""
import {order}, kiln.torch
kept = kiln.torch.Linear(kiln.Weights.quantize(torch.full((16, 64), 7.0)))
print(kept(torch.ones(1, 64)).sum().item(), torch.cuda.is_initialized())
"""
    assert run(sys.executable, "-c", script) == f"{16 * 64 * 7.0} False\n"


def test_the_wheel_needs_only_the_libraries_of_every_system():
    usual = ("ld-linux", "libc.", "libm.", "libz.", "libgcc_s", "libstdc++", "libpthread", "libdl")
    for file in (PACKAGE / "bin/kiln", Path(kiln._core.__file__)):
        found = [line.split()[2] for line in run("ldd", file).splitlines() if "=>" in line]
        outside = [
            Path(each).name for each in found if not Path(each).resolve().is_relative_to(PACKAGE)
        ]
        assert len(outside) < len(found)
        assert all(name.startswith(usual) for name in outside), outside
