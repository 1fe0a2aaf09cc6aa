# A diagonal motion blur on a colour picture.
data: {sample: astronaut, noise: 0.01}
operator:
  type: blur
  kernel:
    - [0.2, 0, 0, 0, 0]
    - [0, 0.2, 0, 0, 0]
    - [0, 0, 0.2, 0, 0]
    - [0, 0, 0, 0.2, 0]
    - [0, 0, 0, 0, 0.2]
prior: {type: tv, weight: 0.002}
