# BC-PnP against the oracle, which knows the kernel and has the defaults too.
data: {images: ../../data/images/set11, noise: 0.01, crop: 256}
operator: {type: blur, kernel: {file: ../../data/operators/kernels_12.mat}}
sweep:
  operator.type: [blind_blur, blur]
  operator.kernel.index: [0, 1, 2, 3, 4, 5, 6, 7]
