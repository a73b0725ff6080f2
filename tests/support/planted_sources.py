"""Sources of 200 definitions, of which one is hard on a compiler under certain flags."""

PLACE = 137
SPIN = (
    "constexpr long spin(long n) { long s = 0; "
    "for (long i = 0; i < n; i++) for (long j = 0; j < n; j++) s += i ^ j; return s; }"
)
TREE = (
    "template <int D, long I> struct Tree { Tree<D - 1, 2 * I> left; Tree<D - 1, 2 * I + 1> right; };\n"
    "template <long I> struct Tree<0, I> { char leaf[1]; };"
)
PLANTS = {
    "timeout": (SPIN, "constexpr long planted = spin(WORK);", "-DWORK=3", "-DWORK=100000"),
    "out_of_memory": (TREE, "const long planted = sizeof(Tree<WORK, 0>);", "-DWORK=2", "-DWORK=30"),
    "error": (
        "using Wide = long;",
        'static_assert(sizeof(Wide) > WORK, "too narrow");',
        "-DWORK=4",
        "-DWORK=8",
    ),
}
COMPILERS = {
    "g++": "g++ -std=c++17 -fconstexpr-ops-limit=100000000000 -fconstexpr-loop-limit=1000000000 -c",
    "clang": "clang-22 -std=c++17 -fconstexpr-steps=2000000000 -c",
    "nvcc": "nvcc -std=c++17 -Xcudafe --max_cost_constexpr_call=100000000000 -c",
}


def source(helper, planted, qualifier=""):
    """The helper comes early. The planted one is in a namespace within a linkage block."""
    lines = [f"{qualifier} int filler{n}(int x) {{ return x * {n}; }}" for n in range(1, 201)]
    helpers = helper.split("\n")
    lines[20 : 20 + len(helpers)], lines[PLACE - 1] = helpers, planted
    lines[100] = 'extern "C++" { namespace deep {\n' + lines[100]
    lines[150] += "\n} }"
    return "\n".join(lines) + "\n"
