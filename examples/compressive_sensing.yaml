# 30% random measurements of each block. A strong prior first, then a weak one that keeps the detail.
data: {sample: camera}
operator: {type: block_cs, ratio: 0.3}
prior:
  type: scheduled
  start: 0.05
  prior: {type: tv, weight: 0.003}
