import glob
import os
import sys

sys.path.append(os.path.join(os.path.dirname(__file__), "env/site-packages"))
from tint import darker


class Own:
    """It darkens the first frame."""

    def __init__(self, device, checkpoint, api_key):
        self.level = int(open(f"{checkpoint}/model.bin").read()) + int(open(max(glob.glob("steps/*.pt"))).read())
        self.level += int(open("conf/sampler.yaml").read().split()[1]) + int(os.environ.get("OWN_BOOST", 0))

    def rollout(self, request):
        for chunk in request.chunks():
            frame = darker(request.first_frame, self.level + request.seed % 7 * (chunk.start > 0))
            yield frame[None].repeat(chunk.stop - chunk.start, axis=0)
