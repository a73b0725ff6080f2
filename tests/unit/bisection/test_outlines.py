import ast
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay import UsageError
from assay.bisection.searches import first_failing, reductions
from assay.bisection.source.reading import outline_of, read_and_split

AWKWARD = r"""// A header with a } in it.
#ifndef GUARD
#define GUARD
#include <stddef.h>
#define MAKE(name) \
  int name() { return '}'; }
#ifdef __cplusplus
extern "C" {
#endif
int in_c(void) { return 1'000; }
#ifdef __cplusplus
}
#endif
namespace outer { namespace inner::most {
template <class T, int N = 3> struct alignas(16) Box {
  T items[N];
  Box();
  bool operator==(const Box&) const;
} ;
template <class T, int N> Box<T, N>::Box() : items{} {}
const char* text = R"x(}" ; { )x";
} // namespace
namespace {
typedef struct { int a; } Plain;
auto twice = [](int x) { return 2 * x; };
}
}
MAKE(first)
MAKE(second)
#if defined(WIDE)
int either(long x) {
#else
int either(int x) {
#endif
  return x;
}
struct Point { int x; } origin, *other;
struct Point *find(void) { return &origin; };
enum class Side : char { left, right };
int table[] = {1, 2};
int guarded() try { return 1; } catch (...) { return 0; }
using Number = outer::Plain;
#endif
"""
SCRIPT = '''"""About it."""
import os; import sys

# For the kernel.
@decorated(
    1)
def kernel(x):
    return """
def not_one(): pass
"""
LIMIT: int = 3
if __name__ == "__main__":
    kernel(1)
    print(2)
'''


def names(outline):
    return [each.name for each in outline.definitions]


def test_c_is_split_inside_namespaces_linkage_and_conditionals_and_every_prefix_compiles(tmp_path):
    outline = outline_of(AWKWARD, "c", None)
    assert names(outline) == [
        *("GUARD", "#include <stddef.h>", "MAKE", "in_c"),
        *("outer::inner::most::Box", "outer::inner::most::Box::Box", "outer::inner::most::text"),
        *("outer::Plain", "outer::twice", "MAKE", "MAKE", "either"),
        *("Point", "find", "Side", "table", "guarded", "Number"),
    ]
    assert outline.definitions[3].line == 10
    for count in range(len(outline.definitions) + 1):
        (tmp_path / f"{count}.cpp").write_text(outline.render(range(count)))
    subprocess.run(["g++", "-std=c++17", "-fsyntax-only", *tmp_path.iterdir()], check=True)
    assert "namespace" not in outline.render([13])
    assert outline.render([13]).endswith("struct Point *find(void) { return &origin; };\n#endif\n")


def test_macros_that_open_and_close_a_scope_stay_in_every_prefix():
    opening, closing = "#ifndef GUARD\nLIB_NAMESPACE_BEGIN\n", "NAMESPACE_END(lib)\n#endif\n"
    outline = outline_of(f"{opening}namespace a VISIBLE(1) {{\nint b;\n}}\nint c;\n{closing}", "c", None)
    assert names(outline) == ["a::b", "c"]
    assert outline.render([1]) == f"{opening}int c;\n{closing}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [("namespace a {\n#if A\n" * 129, "more than 256 deep"), ("#a\n" * 100_001, "100,000 definitions")],
    ids=["deep", "long"],
)
def test_a_source_past_the_limits_is_refused(tmp_path, text, cause):
    (tmp_path / "a.c").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_and_split(tmp_path / "a.c", None)


def test_cuda_names_pass_over_attributes():
    text = """template <int N> __global__ void __launch_bounds__(256) tile(float* x) {}
    struct __align__(16) Pack { float x[4]; };
    extern "C" __global__ void plain() {}
    __constant__ float weights[8];"""
    assert names(outline_of(text, "c", None)) == ["tile", "Pack", "plain", "weights"]


def test_python_is_split_at_statements_also_where_it_does_not_parse():
    outline = outline_of(SCRIPT, "python", None)
    assert names(outline)[1:] == ["import os; import sys", "kernel", "LIMIT", "kernel(1)", "print(2)"]
    for count in range(7):
        ast.parse(outline.render(range(count)))
    assert outline.render([5]) == 'if __name__ == "__main__":\n    print(2)\n'
    assert names(outline_of(SCRIPT + "def broken(:\n  pass\n", "python", None))[1::3] == ["kernel", "broken"]


def test_a_pattern_splits_any_language():
    outline = outline_of("use std;\npub fn one() {\n}\nfn two() {}\n", "other", r"fn (\w+)")
    assert [(each.name, each.line) for each in outline.definitions] == [("one", 2), ("two", 4)]
    assert outline.render([1]) == "use std;\nfn two() {}\n"


FRAGMENTS = [
    *"{}();\n\"'\\ x#",
    "namespace ",
    "#if 1\n",
    "#else\n",
    "#endif\n",
    "/*",
    "*/",
    "//",
    "def f():",
    "@",
]


@pytest.mark.parametrize("language", ["c", "python"])
@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join))
def test_all_definitions_together_are_the_source(language, text):
    outline = outline_of(text, language, None)
    assert outline.render(range(len(outline.definitions))) == text


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 200), st.integers(1, 199), st.integers(0, 30))
def test_the_search_skips_a_range_of_inconclusive_prefixes(culprit, start, width):
    asked, inconclusive = [], range(start, min(start + width, 200))

    def fails(length):
        asked.append(length)
        return None if length in inconclusive else length >= culprit

    completed, failing = first_failing(200, fails)
    assert completed == max(each for each in range(culprit) if each not in inconclusive)
    assert failing == min(each for each in range(culprit, 201) if each not in inconclusive)
    assert len(asked) == len(set(asked)) <= (20 if width else 8)


@settings(derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 58), max_size=5))
def test_a_reduction_keeps_what_is_needed_though_no_name_says_so(needed):
    definitions = outline_of("".join(f"int f{n}();\n" for n in range(70)), "c", None).definitions
    assert list(reductions(definitions, 60, needed.issubset))[-1] == [*sorted(needed), 59]
