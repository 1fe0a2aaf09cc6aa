# The bundled weights `blur_gauge`, from which blind_blur starts.
version: 1
data: {images: ../../data/images/bsd400, held_out: 10, patch: 144, zoom: 1.6}
network: {type: blur_gauge, width: 16}
task: gauge
steps: 7000
batch: 12
learning_rate: 0.01
validate_every: 1000
