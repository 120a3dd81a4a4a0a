import pytest

from delible import Store
from tests.folder.support import contacts, copy, new_folder
from tests.service.support import running


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    folder = new_folder(tmp_path_factory.mktemp("template") / "all")
    folder.link(contacts(), id="id", columns="email")
    return folder.path


@pytest.fixture
def folder(template, tmp_path):
    """The stores `a`, of 40 people, and `deep/b`, of the first 20; and a link by email."""
    return Store(copy(template, tmp_path / "all"))


@pytest.fixture
def client(folder):
    with running(folder.path) as client:
        yield client
