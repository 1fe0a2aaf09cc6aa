"""How each deepinv component is built for the audit, and why some are not."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Case:
    name: str
    args: dict[str, Any] = field(default_factory=dict)
    shape: tuple[int, int, int] = (1, 16, 16)
    nonexpansive: bool = False
    """Whether the denoiser is commonly assumed to be, so that this is checked too."""

    def __str__(self) -> str:
        return _shown({"name": self.name, "args": self.args})


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return "x".join(map(str, value.shape))
    if isinstance(value, dict) and "name" in value:
        arguments = (f"{key}={_shown(entry)}" for key, entry in value.get("args", {}).items() if key != "pretrained")
        return f"{value['name']}({', '.join(arguments)})"
    return f"[{', '.join(map(_shown, value))}]" if isinstance(value, list) else str(value)


def _random(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).random(shape)


def _mask(*shape: int) -> np.ndarray:
    return _random(*shape) < 0.5


def _nested(name: str, **args: Any) -> dict[str, Any]:
    return {"name": name, "args": args}


_KERNEL, _COLOUR = _random(5, 5) / _random(5, 5).sum(), (3, 16, 16)
_BLUR, _HOLES = _nested("Blur", filter=_KERNEL, padding="circular"), _nested("Inpainting", mask=0.5)
_VARYING = {"filters": _random(1, 1, 2, 3, 3), "multipliers": _random(1, 1, 2, 16, 16)}
_PROBE = {"angles": [0.0, 0.1], "n_samples": 64, "sampling_frequency": 2e7}

PHYSICS = [
    *(
        Case("Blur", {"filter": _KERNEL, "padding": p})
        for p in ("valid", "constant", "circular", "replicate", "reflect")
    ),
    Case("Blur", {"filter": _KERNEL, "padding": "reflect", "use_fft": True}),
    *(Case("Blur", {"filter": np.full(size, 0.2), "padding": "replicate"}) for size in ((1, 5), (5, 1), (1, 3))),
    Case("BlurFFT", {"filter": _KERNEL}, (1, 15, 17)),
    Case("BlurFFTMultiScaler", {"physics": _nested("BlurFFT", filter=_KERNEL), "factors": [2]}),
    Case("BlurMultiScaler", {"physics": _BLUR, "factors": [2]}),
    Case("ComposedLinearPhysics", {"physics": [_BLUR, _HOLES]}),
    Case("CompressedSensing", {"m": 40}),
    *(Case("CompressiveSpectralImaging", {"mask": 0.5, "mode": mode}, (3, 8, 8)) for mode in ("ss", "sd")),
    Case("CompressiveSpectralImaging", {"mask": 0.5}, (3, 9, 9)),
    Case("Decolorize", shape=_COLOUR),
    Case("Demosaicing", shape=_COLOUR),
    Case("Denoising"),
    *(Case("Downsampling", {"filter": "bicubic", "padding": padding}) for padding in ("circular", "reflect")),
    Case("DownsamplingMatlab"),
    Case("DynamicMRI", {"mask": _mask(1, 2, 3, 16, 16)[:, [0, 0]]}, _COLOUR),
    Case("HyperSpectralUnmixing", {"E": 3, "C": 8}, _COLOUR),
    Case("Inpainting", {"mask": 0.5}),
    Case("InpaintingMultiScaler", {"physics": _HOLES, "factors": [2]}),
    Case("LinearPhysicsMultiScaler", {"physics": _BLUR, "factors": [2]}),
    Case("MRI", {"mask": _mask(15, 17)}, (1, 15, 17)),
    Case("MultiCoilMRI", {"mask": _mask(16, 16), "coil_maps": _random(3, 16, 16) * np.exp(6j * _random(16, 16))}),
    Case("Pansharpen", shape=_COLOUR),
    Case("PhysicsCropper", {"physics": _nested("Blur", filter=_KERNEL), "crop": [2, 2]}),
    Case("PtychographyLinearOperator"),
    Case("SequentialMRI", {"mask": _mask(1, 2, 3, 16, 16)[:, [0, 0]]}),
    *(Case("SinglePixelCamera", {"m": 20, "fast": fast}, (1, 8, 8)) for fast in (True, False)),
    Case("SpaceVaryingBlur", _VARYING),
    *(Case("StackedLinearPhysics", {"physics_list": [_BLUR, _HOLES], "reduction": how}) for how in ("sum", "mean")),
    Case("StructuredRandom", {"output_size": [1, 16, 16]}),
    Case("TiledSpaceVaryingBlur", {"filters": _random(1, 1, 9, 3, 3), "patch_size": [8, 8], "stride": [4, 4]}),
    Case("Tomography", {"angles": 8}),
    Case("Tomography", {"angles": 8, "fan_beam": True}),
    Case("Tomography", {"angles": 8, "normalize": False, "adjoint_via_backprop": False}),
    Case("UltrasoundPlaneWave", {"element_positions": np.outer(np.arange(-4, 4), [3e-4, 0]), **_PROBE}),
    Case("Upsampling", {"filter": "bicubic"}),
    Case(
        "VirtualLinearPhysics",
        {"physics": _BLUR, "transform": _nested("Shift"), "g_params": {"x_shift": [2], "y_shift": [1]}},
    ),
]

_UNTRAINED: dict[str, Any] = {"pretrained": None}
_DNCNN = _nested("DnCNN", depth=4, nf=8, **_UNTRAINED)
_LARGE = (3, 32, 32)

DENOISERS = [
    Case(
        "ADMUNet",
        {"img_resolution": 32, "model_channels": 64, "channel_mult": [1], "num_blocks": 1, **_UNTRAINED},
        _LARGE,
    ),
    Case("AnscombeDenoiser", {"denoiser": _DNCNN}),
    Case("AutoEncoder", {"dim_input": 256}),
    Case("BilateralFilter"),
    Case("BM3D", {"use_legacy": False, "search_radius": 7}, nonexpansive=True),
    Case("ComplexDenoiserWrapper", {"denoiser": _DNCNN}),
    Case("DiffUNet", _UNTRAINED, _LARGE),
    Case("DnCNN", _DNCNN["args"]),
    Case("DRUNet", {"nc": [8, 8, 8, 8], "nb": 1, **_UNTRAINED}, (1, 32, 32)),
    Case("DScCP", {"depth": 4, **_UNTRAINED}, _COLOUR),
    Case("EPLLDenoiser", {"n_components": 4, **_UNTRAINED}),
    Case("EquivariantDenoiser", {"denoiser": _DNCNN}),
    Case("FFDNet", {"n_conv_layers": 4, **_UNTRAINED}),
    Case("GSDRUNet", {"nc": [8, 8, 8, 8], "nb": 1}, (1, 32, 32)),
    Case("MedianFilter", {"kernel_size": 3}, nonexpansive=True),
    Case("MPRNet", {"n_feat": 8, "num_cab": 1}, _LARGE),
    Case(
        "NCSNpp",
        {"img_resolution": 32, "model_channels": 32, "channel_mult": [1], "num_blocks": 1, **_UNTRAINED},
        _LARGE,
    ),
    Case("Poisson2Sparse", {"num_iter": 2}),
    Case("PromptIR", _UNTRAINED, _LARGE),
    Case("RAM", {"in_channels": [1, 2, 3], "pretrained": False}, (1, 32, 32)),
    Case("Restormer", {"dim": 8, "num_blocks": [1, 1, 1, 1], **_UNTRAINED}),
    Case("SCUNet", {"config": [1, 1, 1, 1, 1, 1, 1], **_UNTRAINED}, _LARGE),
    Case("SwinIR", {"embed_dim": 12, "depths": [1], "num_heads": [2], **_UNTRAINED}),
    Case("TGVDenoiser", {"n_it_max": 50}),
    Case("TVDenoiser", {"n_it_max": 20}),
    Case("TVL1Denoiser", {"n_it_max": 100}),
    Case("UNet", {"scales": 2}),
    *(Case("WaveletDenoiser", {"wv": name}, nonexpansive=True) for name in ("haar", "db8", "bior2.2")),
    Case("WaveletDenoiser", {"wv": "db4", "level": 2, "mode": "reflect"}, nonexpansive=True),
    Case("WaveletDenoiser", shape=(1, 15, 17), nonexpansive=True),
    Case("WaveletDictDenoiser"),
]

LEFT_OUT = {
    "is a base class": ["DecomposablePhysics", "Denoiser", "LinearPhysics"],
    "needs another package": ["NonCartesianMRI", "PET", "RadioInterferometry", "TomographyWithAstra"],
    "needs a download": ["DiffusersDenoiserWrapper"],
    "wraps a model or a data set of the user's": ["EDMPrecond", "MMSE", "ScoreModelWrapper"],
}
