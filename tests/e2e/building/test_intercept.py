import subprocess
import sys

import pytest
import torch

from assay.building.intercept import ExtensionBuildError


def test_an_equal_call_returns_the_same_module_without_a_request(shim):
    first, second = (shim.load_inline("again", ["int f() { return 1; }"], functions=["f"]) for _ in range(2))
    assert first is second
    assert len(shim.requests) == 1


def test_one_name_with_two_sources_gives_two_modules(shim):
    modules = [
        shim.load_inline("shared_name", f"int f() {{ return {n}; }}", functions={"f": "doc"}) for n in (1, 2)
    ]
    assert [module.f() for module in modules] == [1, 2]


def write_project(folder, value):
    (folder / "src").mkdir(parents=True, exist_ok=True)
    (folder / "inc lude").mkdir(exist_ok=True)
    (folder / "inc lude/value.h").write_text(f"#pragma once\nconstexpr int value = {value};")
    (folder / "inc lude/unused.h").write_text("#error never included")
    (folder / "common.h").write_text("#include <torch/extension.h>\n#include <value.h>\nint f();")
    (folder / "src/1_f.cpp").write_text('#include "../common.h"\nint f() { return value; }')
    (folder / "src/bind.cpp").write_text(
        f'#include "{folder}/common.h"\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.def("f", &f); }}'
    )
    return {"sources": sorted((folder / "src").iterdir()), "extra_include_paths": [str(folder / "inc lude")]}


def test_load_carries_the_headers_it_reaches_and_sees_them_change(shim, tmp_path):
    assert shim.load("project", **write_project(tmp_path, 1)).f() == 1
    assert shim.load("project", **write_project(tmp_path, 2)).f() == 2
    assert not any("unused" in file.path for file in shim.requests[0].files)


def test_where_a_project_lies_does_not_change_its_request(shim, tmp_path):
    first, second = (
        shim.load("project", **write_project(tmp_path / place, 1)) for place in ("here", "there")
    )
    assert first is second


def test_a_custom_operator_is_registered_through_the_real_headers(make_extensions):
    extensions = make_extensions()
    source = """#include <torch/csrc/stable/library.h>
    STABLE_TORCH_LIBRARY(assay_test, m) { m.def("nothing(int x) -> int"); }"""
    path = extensions.load_inline("custom", source, is_python_module=False, no_implicit_headers=True)
    assert path.endswith(".so")
    assert "int x" in str(torch.ops.assay_test.nothing.default._schema)
    assert "stable/library.h" in extensions.reports[0].fallback_reason


def test_a_standalone_build_gives_a_program(make_extensions, tmp_path):
    (tmp_path / "main.cpp").write_text("int main() { return 7; }")
    program = make_extensions().load(
        "program", tmp_path / "main.cpp", is_python_module=False, is_standalone=True
    )
    assert subprocess.run([program], check=False).returncode == 7


def test_a_request_beyond_the_limits_fails_like_a_build(shim):
    with pytest.raises(ExtensionBuildError, match="8 MiB") as failure:
        shim.load_inline("large", " " * (9 << 20))
    assert failure.value.report.status == "compile_error"


def test_a_missing_source_file_is_reported_as_in_torch(shim, tmp_path):
    with pytest.raises(FileNotFoundError):
        shim.load("absent", [tmp_path / "absent.cpp"])


def test_the_trusted_side_does_not_import_torch():
    script = (
        "import sys, assay.building.builder as b; b.Toolchain.discover(); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_importing_the_interceptor_leaves_cuda_alone():
    script = "import torch; torch._C._cuda_getDeviceCount = None; import assay.building.intercept"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
