# A photograph, reconstructed from 30% of its Fourier coefficients.
data: {sample: camera}
operator: {type: mri, ratio: 0.3}
prior: {type: wavelet, wavelet: haar, threshold: 0.01}
solver: pnp_pgm
