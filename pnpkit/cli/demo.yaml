# A photograph, reconstructed from 30% of its Fourier coefficients by a network that is proved to converge.
data: {sample: camera, crop: 128}
operator: {type: mri, ratio: 0.3}
prior: certified
