# Two cameras see one scene: a blurred one at half the size, and a sharp one that has lost most of its pixels.
data: {sample: camera, crop: 96, noise: 0.01}
operator:
  type: stack
  operators:
    - {type: chain, operators: [{type: blur, sigma: 1}, downsample]}
    - {type: inpainting, ratio: 0.2}
prior: {type: wavelet, threshold: 0.01}
solver: {tol: 1e-4}
