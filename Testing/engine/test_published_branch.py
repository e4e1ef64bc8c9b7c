"""The branch that Slicer's Extensions Index clones."""

import os
import random
import subprocess

from Testing.helpers import ROOT


def test_the_published_branch_has_todays_files_and_no_history_and_its_size_is_checked(tmp_path):
    names = {f"GIT_{role}_{field}": "a" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}

    def run(*words, limit_mb=3):
        environment = os.environ | names | {"PPAI_SIZE_LIMIT_MB": str(limit_mb)}
        return subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)

    run("git", "init")
    for seed in range(4):
        (tmp_path / "weights").write_bytes(random.Random(seed).randbytes(2**20))
        run("git", "add", "weights")
        run("git", "commit", "-m", "Train again")
    assert run(ROOT / "Testing/write-published-branch").returncode == 0
    assert run("git", "rev-list", "--count", "published").stdout == "1\n"
    assert run("git", "diff", "--quiet", "HEAD", "published").returncode == 0
    assert run(ROOT / "Testing/write-published-branch", limit_mb=2).returncode == 1


def test_the_shipped_models_stay_under_45_mb():
    assert sum(path.stat().st_size for path in (ROOT / "models").rglob("*") if path.is_file()) < 45_000_000
