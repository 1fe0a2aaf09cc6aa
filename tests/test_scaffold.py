import os
import subprocess
import sys

from ruamel.yaml import YAML


def test_a_new_plugin_installs_and_passes_its_own_tests(cli, tmp_path):
    assert cli("new-plugin", "my-lab")[0] == 0
    assert cli("new-plugin", "my-lab")[0] == 2
    package, site = tmp_path / "my-lab", tmp_path / "site"
    assert YAML(typ="safe").load(package / ".github/workflows/ci.yml")["jobs"]["test"]["steps"][-1] == {"run": "pytest"}

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), os.getenv("PYTHONPATH", "")])}
        done = subprocess.run(
            [sys.executable, "-m", *arguments], cwd=package, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return " ".join(done.stdout.split())

    run("pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--target", site, ".")
    listing = run("pnpkit", "list")
    for kind, name in (("operator", "rows"), ("prior", "smooth"), ("solver", "pgm"), ("check", "keeps_mean")):
        assert f"{kind} my_lab_{name} my-lab" in listing
    assert "20 passed, 6 skipped" in run("pytest")
    gate = run("pnpkit", "verify", "gate.yaml", "--out", "gate")
    assert (
        "guarantee certified (as expected)" in gate and "Theorem from my-lab" in gate and "my-lab:my_lab_proofs" in gate
    )
