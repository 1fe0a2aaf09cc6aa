# Block compressive sensing with the defaults, on a third of their schedule.
data: ../../data/images/bsd68
operator: block_cs
sweep:
  operator.matrix: [../../data/operators/phi_0_10_1089.mat, ../../data/operators/phi_0_30_1089.mat]
