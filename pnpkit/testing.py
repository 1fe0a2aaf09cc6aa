"""Checks as pytest tests. pnpkit installs no pytest plugin, so it costs only the tests that import this."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .spec.loading import SpecSource, load
from .verify.wording import unique_names

if TYPE_CHECKING:
    from .experiment.verification import Verification
    from .verify.report import CheckResult


@dataclass(frozen=True, repr=False)
class Case:
    """One check of a spec."""

    name: str
    _verification: Callable[[], Verification]
    _index: int

    def __repr__(self) -> str:
        return f"Case({self.name})"

    def run(self) -> CheckResult:
        """Skips the test if the check does not apply and the spec did not name it."""
        import pytest

        result = self._verification().run_one(self._index)
        if result.harmless:
            pytest.skip(result.summary)
        return result


def parametrize_with_checks(spec: SpecSource = None, /, *, device: str = "auto", **parts: Any) -> Any:
    """Give a test the argument `case`, once for each check. The arguments are those of `pnpkit.load`.

    A relative path is looked up beside the test file, then in the working folder. Nothing is built until
    a case runs, and the cases then share the problem and its constants.
    """
    import pytest

    caller = sys._getframe(1).f_globals.get("__file__")
    if isinstance(spec, str | Path) and caller and (beside := Path(caller).parent / spec).is_file():
        spec = beside
    loaded = load(spec, **parts)

    @cache
    def verification() -> Verification:
        from .experiment.verification import Verification

        return Verification(loaded, device)

    names = unique_names(config.type for config in loaded.check_configs())
    cases = [Case(name, verification, index) for index, name in enumerate(names)]
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])
