# A photograph, reconstructed from 30% of its Fourier coefficients.
data: {sample: camera}
operator: {type: mri, ratio: 0.3}
prior: {type: wavelet, threshold: 0.003}
solver: pnp_pgm
