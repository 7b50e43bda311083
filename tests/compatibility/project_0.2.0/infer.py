import sys

import numpy as np
from PIL import Image

image, frames, seed, folder = sys.argv[1:]
frame = np.asarray(Image.open(image)) // (2 + int(seed) % 2)
np.save(f"{folder}/video.npy", np.repeat(frame[None], int(frames), axis=0))
