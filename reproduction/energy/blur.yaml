# The energy beside the default prior, on the eight Gaussian blurs of Zhang et al.
data: {images: ../../data/images/set11, noise: 0.01, crop: 256}
operator: {type: blur, kernel: {file: ../../data/operators/kernels_12.mat}}
sweep:
  prior: [energy, learned]
  operator.kernel.index: [0, 1, 2, 3, 4, 5, 6, 7]
