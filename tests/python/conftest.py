import pytest
from support import DATA

import tfdbg2parquet


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    return tfdbg2parquet.convert(DATA / "sample", tmp_path_factory.mktemp("out [1] lr=2"))
