# The energy beside the default prior, at noise 25/255. The energy's result is a stationary point of its objective.
data: {images: ../../data/images/bsd68, noise: 0.098039}
operator: {type: inpainting, ratio: 1}
sweep:
  prior: [energy, learned]
