# Twice the size. With circular padding the data prox has a closed form, which suits ADMM.
data: {sample: camera}
operator: {type: downsample, factor: 2, padding: circular}
prior: {type: tv, weight: 0.003}
solver: pnp_admm
