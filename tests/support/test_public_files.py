"""Public files are verified, and only their whole folder's absence excuses a test."""

import gzip
import hashlib

import pytest

from tests.support import data

CONTENT = b"x,y\n1,2\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Where `public_file` looks for its one known file, `a.csv`."""
    checksums = tmp_path / "checksums"
    checksums.write_text(f"{hashlib.sha256(CONTENT).hexdigest()}  a.csv\n")
    monkeypatch.setattr(data, "CHECKSUMS", checksums)
    monkeypatch.setattr(data, "PUBLIC_DATA", tmp_path)
    return tmp_path


def test_without_the_folder_a_test_skips_and_names_its_file(folder, monkeypatch):
    monkeypatch.setattr(data, "PUBLIC_DATA", folder / "absent")
    with pytest.raises(data.NoPublicData, match=r"a\.csv"):
        data.public_file("a.csv")


def test_a_file_missing_from_the_folder_is_an_error(folder):
    with pytest.raises((FileNotFoundError, data.NoPublicData)) as raised:
        data.public_file("a.csv")
    assert raised.type is FileNotFoundError


@pytest.mark.parametrize(("name", "pack"), [("a.csv", bytes), ("a.csv.gz", gzip.compress)])
def test_only_the_recorded_content_is_accepted(folder, name, pack):
    (folder / name).write_bytes(saved := pack(CONTENT))
    assert data.public_file(name) == saved
    (folder / name).write_bytes(pack(CONTENT + b"3,4\n"))
    with pytest.raises(ValueError, match="SHA-256"):
        data.public_file(name)
