# Block compressive sensing with the defaults.
data: ../../data/images/set11
operator: block_cs
sweep:
  operator.matrix: [../../data/operators/phi_0_10_1089.mat, ../../data/operators/phi_0_30_1089.mat]
