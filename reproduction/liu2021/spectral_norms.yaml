# Table 1. The denoisers know one noise level, so the schedule scales their input.
data: ../../data/images/set11
operator: block_cs
prior:
  type: scheduled
  start: 0.2
  stages: 60
  iterations: 60
  prior: {type: scaled, scale: 2.0, prior: learned}
solver: {max_iter: 67}
sweep:
  prior.prior.prior.weights: [dncnn_reshaped, dncnn_exact]
  operator.matrix: [../../data/operators/phi_0_10_1089.mat, ../../data/operators/phi_0_30_1089.mat]
