from dataclasses import fields, replace

import pytest
import torch
from PIL import Image

import pnpkit
from pnpkit.defaults import fit
from pnpkit.defaults.conditions import Conditions
from pnpkit.defaults.constants import FITTED, Constants
from pnpkit.defaults.schedule import plan
from tests.helpers import picture, prior_of


@pytest.mark.parametrize("is_averaged", [False, True])
@pytest.mark.parametrize("weight", [None, 1.5])
def test_the_levels_follow_the_units_and_nothing_else_does(is_averaged, weight):
    small, large = (plan(Conditions(0.02 * unit, 0.2 * unit, 0.3, weight), is_averaged) for unit in (1, 1000))
    assert [large.level, *large.levels] == pytest.approx([1000 * level for level in (small.level, *small.levels)])
    assert (large.data_weight, large.length) == pytest.approx((small.data_weight, small.length))


def test_only_a_schedule_that_ran_to_its_end_is_completed():
    def stop(**parts):
        return pnpkit.solve(data=picture(), operator="mri", **parts)[0].stop

    assert stop() == stop(solver={"max_iter": 7}) == stop(solver="pnp_pgm") == "completed"
    assert (
        stop(prior="wavelet", solver={"max_iter": 2}) == stop(prior="certified", solver={"max_iter": 1}) == "max_iter"
    )


def test_any_denoiser_of_x_and_sigma_can_have_the_schedule():
    network, levels = prior_of({"type": "learned", "sigma": 1.0}).denoiser, []

    def own(x, sigma):
        levels.append(sigma)
        return network(x, sigma)

    parts = {"data": picture(32), "operator": "mri", "solver": {"max_iter": 30}}
    (item,), (bundled,) = pnpkit.solve(**parts, prior=pnpkit.denoiser(own, sigma="auto")), pnpkit.solve(**parts)
    assert item.stop == "completed" and item.psnr == pytest.approx(bundled.psnr, abs=1)
    assert levels == sorted(levels, reverse=True) and levels[0] > 2 * levels[-1]


def test_wrappers_apply_to_every_stage():
    scheduled = {"type": "scheduled", "prior": "wavelet", "start": 0.2, "iterations": 4, "stages": 2}
    setup = pnpkit.build(data=picture(), operator="mri", prior={"type": "relaxed", "weight": 0.25, "prior": scheduled})
    x, first = torch.rand(1, 1, 16, 16).to(setup.start["x"]), prior_of({"type": "wavelet", "threshold": 0.2})
    assert len(setup.schedule.warm_up["x"]) == 4
    assert setup.schedule.warm_up["x"][0](x).allclose(x.lerp(first(x), 0.25), atol=1e-6)


def test_the_search_finds_a_planted_optimum():
    def scored(name, constants):
        return -100 * abs(constants.dither - 0.63)

    fitted = fit.fit(FITTED, ["dither", "artifacts"], 1.4, 2, scored)
    assert fitted == replace(FITTED, dither=pytest.approx(0.63))


@pytest.mark.parametrize("name", ["free_start", "quiet_decay", "dither", "hole_loss"])
def test_a_constant_changes_the_score_of_its_problems(name, monkeypatch):
    monkeypatch.setattr(fit, "OPERATORS", fit.OPERATORS[:1])
    changed = replace(FITTED, **{name: 2 * getattr(FITTED, name)})
    assert fit.score(name, changed, [picture()]) != fit.score(name, FITTED, [picture()])


def test_the_script_prints_every_constant(tmp_path, monkeypatch, capsys):
    Image.fromarray((255 * picture(20)[0]).byte().numpy()).save(tmp_path / "a.png")
    monkeypatch.setattr(fit, "score", lambda name, constants, crops: -abs(constants.dither) * crops[0].numel())
    fit.main(tmp_path, side=16, rounds=1)
    rows = {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines()[1:]}
    assert list(rows) == [field.name for field in fields(Constants)] and rows["dither"] == ["0.45", "0.321"]


def test_a_run_that_seeks_a_fixed_point_takes_the_exact_prox():
    parts = {"data": {"images": picture(), "noise": 0.05}, "operator": {"type": "inpainting", "ratio": 1}}
    fixed, open_ended = (pnpkit.build(**parts, solver=solver) for solver in ({}, {"max_iter": 50}))
    assert fixed.problem.rough_prox and not (open_ended.schedule.is_fixed or open_ended.problem.rough_prox)
