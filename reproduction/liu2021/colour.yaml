# Block compressive sensing of each channel, with the defaults.
data: ../../data/images/colour
operator: block_cs
sweep:
  operator.matrix: [../../data/operators/phi_0_10_1089.mat, ../../data/operators/phi_0_30_1089.mat]
