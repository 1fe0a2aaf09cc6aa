# The energy beside the default prior, on block compressive sensing.
data: ../../data/images/set11
operator: block_cs
sweep:
  prior: [energy, learned]
  operator.matrix: [../../data/operators/phi_0_10_1089.mat, ../../data/operators/phi_0_30_1089.mat]
