import subprocess
import sys
from importlib import metadata

SPEC = (
    "{data: {sample: coins, crop: 16}, operator: mri, prior: wavelet, checks: [adjoint, {type: s_rec, min: 2}, s_rec]}"
)
TESTS = """
import sys
from pnpkit.testing import parametrize_with_checks

@parametrize_with_checks("spec.yaml")
def test_theory(case):
    case.run().raise_if_failed()

assert "torch" not in sys.modules
"""


def test_each_check_is_a_test_and_collection_builds_nothing(tmp_path):
    (folder := tmp_path / "tests").mkdir()
    (folder / "spec.yaml").write_text(SPEC)
    (folder / "test_it.py").write_text(TESTS)
    done = subprocess.run([sys.executable, "-m", "pytest", "-v"], cwd=tmp_path, capture_output=True, text=True)
    for expected in ("[adjoint] PASSED", "[s_rec] FAILED", "[s_rec-2] PASSED", "so not ≥ 2"):
        assert expected in done.stdout


def test_unrelated_projects_pay_nothing():
    assert "pytest11" not in metadata.distribution("pnpkit").entry_points.groups
