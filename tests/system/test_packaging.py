"""The package, installed outside the checkout in the ways that users install it."""

import shutil
import subprocess
import sys

import pytest

from tests.support.data import ROOT, as_csv, loans

pytestmark = pytest.mark.system


def run(*command, cwd):
    subprocess.run(list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files that git knows or would add, committed to a new repository."""
    folder = tmp_path_factory.mktemp("repository")
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-m.",
        cwd=folder,
    )
    return folder


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    return folder / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_woodlot_does_the_whole_job(
    source, repository, environment, start_server, tmp_path
):
    pip, package = environment / "pip", f"git+file://{repository}"
    run(pip, "uninstall", "--yes", "woodlot", cwd=tmp_path)
    if source == "wheel":
        run(pip, "wheel", "--no-deps", repository, cwd=tmp_path)
        (package,) = tmp_path.glob("woodlot-*.whl")
    run(pip, "install", "--constraint", ROOT / "constraints.txt", package, cwd=tmp_path)

    api = start_server("serve", program=[environment / "woodlot"]).api
    model = api.train(api.upload(as_csv(loans(1500)))["id"])
    assert model["metrics"]["auc"] > 0.7
    assert len(api.score(model["id"], as_csv(loans(5)))) == 5
    assert api.get("/docs").is_success
    for path in (f"models/{model['id']}", "static/console.js", "static/woodlot.css"):
        assert api.get(f"/ui/{path}").is_success
