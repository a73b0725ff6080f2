import pytest
from support.building import Extensions


@pytest.fixture(scope="session")
def make_extensions(tmp_path_factory):
    return lambda only=None, candidate_file=None: Extensions(
        tmp_path_factory.mktemp("built"), only, candidate_file
    )


@pytest.fixture
def shim(make_extensions):
    """Never falls back, so a test cannot pass, slowly, on the real headers."""
    return make_extensions("light")
