import numpy as np
from own_helper import fade


class Own:
    def __init__(self, device, checkpoint, loras):
        self.level = sum(len(np.fromfile(path, np.uint8)) for path in [checkpoint, *loras])

    def rollout(self, request):
        for chunk in request.chunks():
            frame = fade(request.first_frame, self.level * (chunk.start > 0))
            yield np.repeat(frame[None], chunk.stop - chunk.start, axis=0)
