# Exits with 1 as soon as one of these claims stops holding.
data: {sample: camera, crop: [64, 64]}
operator: {type: block_cs, ratio: 0.3, block: 16}
prior: {type: relaxed, weight: 0.5, prior: wavelet}
checks:
  - adjoint
  - {type: guarantee, expect: certified} # the run is proved to converge
  - {type: step_size, expect: certified}
  - {type: nonexpansive, firmly: true, expect: certified}
  - {type: residual_lipschitz, max: 0.5}
  - {type: s_rec_range, min: 1e-3, expect: failed} # no 30% operator has S-REC on all of Im(D)
  - error_bound
