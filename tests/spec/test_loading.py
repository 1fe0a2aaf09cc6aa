import json

import jsonschema
import numpy as np
import pytest

import pnpkit
from pnpkit.registry import Registry
from pnpkit.spec.document import read_document
from pnpkit.spec.schema import json_schema
from tests.helpers import ROOT

CLEAN = """\
data:
  images: scan.npy
operator: mri
prior:
  type: relaxed
  weight: 0.25
  prior: {type: tv, weight: 0.001}
checks:
  - adjoint
  - {type: s_rec, min: 0.1}
"""


@pytest.fixture
def load(tmp_path):
    folder = tmp_path / "données [2024]"
    folder.mkdir()
    np.save(folder / "scan.npy", np.ones((4, 4)))

    def load(text, **keywords):
        (folder / "run.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return pnpkit.load(folder / "run.yaml", **keywords)

    return load


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("{type: tv, weight: 0.001}", "{<<: {type: tv, weight: 5}, weight: 0.001}"),
        CLEAN.replace("scan.npy", "'*.npy'"),
        CLEAN.replace("scan.npy", "."),
        CLEAN.replace("scan.npy", "[./scan.npy]"),
        "---\n# a comment\n" + CLEAN,
    ],
)
def test_ordinary_variations_give_the_same_spec(load, text):
    assert load(text).resolved() == load(CLEAN).resolved()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tv, weight", "tv, wieght", 'run.yaml:7 prior.prior.wieght: unknown key; did you mean "weight"?'),
        ("mri", "mir", 'run.yaml:3 operator: unknown operator "mir"; did you mean "mri"?'),
        ("type: relaxed", "type: relax", 'run.yaml:5 prior.type: unknown prior "relax"; did you mean "relaxed"?'),
        ("checks", "check", 'run.yaml:8 check: unknown key; did you mean "checks"?'),
        ("- adjoint", "- adjont", 'run.yaml:9 checks.0: unknown check "adjont"; did you mean "adjoint"?'),
        ("0.25", "1.5", "run.yaml:6 prior.weight: expected less than or equal to 1, not 1.5"),
        ("0.25", ".nan", "run.yaml:6 prior.weight: expected a finite number"),
        ("0.25", "0,25", "run.yaml:6 prior.weight: expected a valid number"),
        ("mri", "{type: mri, dc: corners}", "operator.dc: 'corners' is not allowed; did you mean \"corner\"?"),
        ("mri", "{type: mri, mask: scan.npy, ratio: 0.3}", "run.yaml:3 operator.ratio: conflicts with mask"),
        ("mri", "mri\nsolver: {step: fast}", 'run.yaml:4 solver.step: expected "auto" or a number above 0'),
        ("mri", "mri\nversion: 2", "run.yaml:4 version: this release reads version 1"),
        ("mri", "mri\noperator: blur", 'run.yaml:4 is not valid YAML: found duplicate key "operator"'),
        ("mri", "!!python/object/apply:os.getcwd []", "a spec is plain data"),
        ("operator: mri\n", "", "operator: this key is required"),
        ("  type: relaxed\n", "", 'run.yaml:4 prior: the key "type" is missing'),
        ("  images", "\timages", "indent with spaces"),
        ("scan.npy", "scam.npy", 'does not exist; did you mean "scan.npy"?'),
        ("scan.npy", "'*.png'", "has no readable file"),
        ("scan.npy", "*.npy", "put quotes around"),
        (CLEAN, "", "is not a spec"),
        ("mri", "&a [*a]", "nests deeper"),
    ],
)
def test_an_error_names_the_file_the_line_the_key_and_the_remedy(load, old, new, message):
    with pytest.raises(pnpkit.InputError) as error:
        load(CLEAN.replace(old, new))
    assert message in str(error.value)


def test_aliases_cannot_blow_up(load):
    levels = "".join(f"k{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(9))
    with pytest.raises(pnpkit.InputError, match="expands to over"):
        load("k0: &a0 1\n" + levels)


def test_overrides_reach_nested_keys_lists_and_defaults_and_are_validated(load):
    spec = load(CLEAN, set={"prior.prior.weight": 0.5, "checks.1.min": 0.2, "operator.ratio": 0.1, "solver.tol": 0})
    assert (spec.prior.prior.weight, spec.checks[1].min, spec.operator.ratio, spec.solver.tol) == (0.5, 0.2, 0.1, 0)
    assert pnpkit.load(spec, seed=4).prior == spec.prior
    with pytest.raises(pnpkit.InputError, match=r"\(overridden\) prior\.weight"):
        pnpkit.load(spec, set={"prior.weight": 7})


def test_the_resolved_spec_keeps_nested_options_and_loads_again(load):
    resolved = json.loads(json.dumps(load(CLEAN).resolved()))
    assert resolved["prior"]["prior"]["weight"] == 0.001
    assert pnpkit.load(resolved).resolved() == resolved


def test_the_schema_accepts_good_specs_and_refuses_bad_ones(load):
    schema = json_schema(Registry())
    jsonschema.Draft202012Validator.check_schema(schema)
    validator, good = jsonschema.Draft202012Validator(schema), load(CLEAN)
    examples = [read_document(file).data for file in (ROOT / "examples").glob("*.yaml")]
    for document in (good._document.data, good.resolved(), *examples):
        validator.validate(document)
    for change in (
        {"prior": {"type": "relaxed", "prior": {"type": "tv", "wieght": 1}}},
        {"prior": "dncnn"},
        {"solver": "x"},
    ):
        assert not validator.is_valid({**good._document.data, **change})
