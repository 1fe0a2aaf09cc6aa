# The energy beside the default prior, on radial MRI at 10%.
data: ../../data/images/brain25
operator: {type: mri, dc: corner, mask: ../../data/operators/mask_10.mat}
sweep:
  prior: [energy, learned]
