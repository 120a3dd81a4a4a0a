"""What other systems need, with stand-ins for them, and what an upgrade could undo in silence."""

import fcntl
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import typer.core

from delible import cli, disk


def test_on_macos_a_file_and_its_folder_are_synced_in_full(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: calls.append(command))
    with disk.replacing(tmp_path / "file") as stream:
        stream.write(b"content")
    disk.sync_folder(tmp_path)
    assert calls == [51, 51]


def test_on_windows_an_id_is_not_expanded_to_files_names(store, monkeypatch, capsys):
    monkeypatch.chdir(store.path.parent)
    (store.path.parent / "person-0001").touch()
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["delible", "forget", "store", "person-*"])
    for name in ("calm_the_collector", "stop_cleanly_on_signals"):
        monkeypatch.setattr(cli, name, lambda: None)
    with pytest.raises(SystemExit, match="2"):
        cli.main()
    assert "unknown id: 'person-*'" in capsys.readouterr().err


def test_an_erasure_loads_no_library_that_it_does_not_need(store):
    code = "import sys, delible.cli; delible.cli.app(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, "forget", store.path, "person-0001"], text=True)
    assert {"numba", "pandas", "scipy.linalg", "sklearn", "torch"} & set(loaded.split()) == {"numba"}
