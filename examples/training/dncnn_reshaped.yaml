# The bundled weights `dncnn_reshaped`: the AWGN denoiser of Liu et al. 2021, section E.
version: 1
data: {images: ../../data/images/bsd400, held_out: 10, patch: 48, zoom: 2}
network: {type: dncnn, depth: 12, width: 64, spectral_norm: reshaped}
task: {type: denoise, sigma: 0.04}
steps: 2000
batch: 6
learning_rate: 0.01
validate_every: 500
