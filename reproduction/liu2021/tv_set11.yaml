# The TV baseline.
data: ../../data/images/set11
operator: block_cs
prior: {type: scheduled, start: 0.05, iterations: 100, prior: {type: tv, weight: 0.001}}
solver: {max_iter: 200}
sweep:
  operator.matrix: [../../data/operators/phi_0_10_1089.mat, ../../data/operators/phi_0_30_1089.mat]
