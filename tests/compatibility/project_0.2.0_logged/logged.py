from pathlib import Path

import numpy as np


class Logged:
    def __init__(self, device, log):
        self.log = Path(log)
        configs = [Path("net.yaml"), *Path("lab").glob("*.yaml")]
        self.level = sum(int(config.read_text().split()[1]) for config in configs)

    def rollout(self, request):
        with self.log.open("a") as log:
            print(request.prompt, file=log)
        yield np.full((request.num_frames, 16, 16, 3), self.level, np.uint8)
