# Radial MRI with the defaults.
data: ../../data/images/brain25
operator: {type: mri, dc: corner}
sweep:
  operator.mask: [../../data/operators/mask_10.mat, ../../data/operators/mask_30.mat]
