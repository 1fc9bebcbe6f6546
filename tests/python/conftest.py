import pytest
import tfdbg2parquet
from support import DATA


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    return tfdbg2parquet.convert(DATA / "sample", tmp_path_factory.mktemp("out [1] lr=2"))
