# The TV baseline.
data: ../../data/images/brain25
operator: {type: mri, dc: corner}
prior: {type: scheduled, start: 0.05, iterations: 100, prior: {type: tv, weight: 0.001}}
solver: {max_iter: 200}
sweep:
  operator.mask: [../../data/operators/mask_10.mat, ../../data/operators/mask_30.mat]
