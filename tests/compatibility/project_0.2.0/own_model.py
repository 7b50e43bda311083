import numpy as np
from fading import fade


class Own:
    def __init__(self, device, checkpoint):
        self.level = 8 * len(np.fromfile(checkpoint, np.uint8))

    def rollout(self, request):
        for chunk in request.chunks():
            frame = fade(request.first_frame, self.level + request.seed % 7 * (chunk.start > 0))
            yield np.repeat(frame[None], chunk.stop - chunk.start, axis=0)
