import pytest

from tests.folder.support import new_folder


@pytest.fixture
def folder(tmp_path):
    return new_folder(tmp_path / "all")
