# The bundled weights `blur_gauge`, from which blind_blur starts.
version: 1
data: {images: ../../data/images/bsd400, held_out: 10, patch: 144, zoom: 1.6}
network: {type: blur_gauge, width: 32}
task: gauge
steps: 5000
batch: 64
learning_rate: 0.01
validate_every: 1250
precision: float16
