version: 1
data: {sample: camera, crop: 12, noise: 0.01}
operator: {type: mri, ratio: 0.5}
prior: {type: wavelet, wavelet: haar}
checks: [adjoint, {type: residual_lipschitz, max: 0.5, expect: failed}]
budget: 0.2
sweep: {seed: [0]}
