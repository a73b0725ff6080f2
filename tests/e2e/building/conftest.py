import pytest

from assay.building import intercept
from assay.building.builder import Builder
from assay.building.cache import default_cache_dir


class Bench:
    """The interceptor wired straight to a builder, with a record of what passed between them."""

    def __init__(self, folder, only, candidate_file=None):
        self.builder = Builder(default_cache_dir(), cuda_arch=None, only=only)
        self.requests = []
        self.reports = []
        self._folder = folder
        with pytest.MonkeyPatch.context() as patch:
            for name in ("load", "load_inline"):
                patch.setattr(intercept.cpp_extension, name, getattr(intercept.cpp_extension, name))
            intercept.install(self._build, candidate_file=candidate_file or folder / "candidate.py")
            self.load = intercept.cpp_extension.load
            self.load_inline = intercept.cpp_extension.load_inline

    def _build(self, request):
        built = self.builder.build(request, timeout_s=900)
        self.requests.append(request)
        self.reports.append(built.report)
        for name, content in built.libraries:
            if not (self._folder / name).exists():
                (self._folder / name).write_bytes(content)
        return built.report, [self._folder / name for name, _ in built.libraries]


@pytest.fixture(scope="session")
def make_bench(tmp_path_factory):
    return lambda only=None, candidate_file=None: Bench(
        tmp_path_factory.mktemp("bench"), only, candidate_file
    )


@pytest.fixture
def light(make_bench):
    """Never falls back, so a test cannot pass, slowly, on the real headers."""
    return make_bench("light")
