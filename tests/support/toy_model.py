"""A user's model that costs next to nothing, tells what happens to it, and fails on demand."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np

REMEMBERS = True


class Toy:
    def __init__(self, device, checkpoint=None, pause=0, fault=None, when="", events="events.jsonl"):
        self.pause, self.fault, self.when, self.events = pause, fault, when, events
        self.remembers = REMEMBERS and (checkpoint is None or "remember" in open(checkpoint).read())  # noqa: PTH123, SIM115
        self.tell("load", device=device)
        print("the toy is loading")
        if fault == "load":
            raise RuntimeError("no weights here")
        if fault == "slow load":
            time.sleep(600)
        if fault == "load on 5" and os.environ["CUDA_VISIBLE_DEVICES"] == "5":
            raise RuntimeError("CUDA out of memory")

    def tell(self, event, **facts):
        facts |= {"event": event, "pid": os.getpid(), "gpus": os.environ["CUDA_VISIBLE_DEVICES"], "time": time.time()}
        with open(self.events, "a") as file:  # noqa: PTH123
            file.write(json.dumps(facts) + "\n")

    def rollout(self, request):
        self.tell("start", prompt=request.prompt, seed=request.seed)
        noise = np.random.default_rng(request.seed).integers(0, 256, request.first_frame.shape, dtype=np.uint8)
        last = (request.first_frame * 0.95 + noise * 0.05).astype(np.uint8) if self.remembers else noise
        for chunk in request.chunks():
            time.sleep(self.pause)
            frames = np.repeat((last if chunk.start else request.first_frame)[None], chunk.stop - chunk.start, axis=0)
            # It pans between its first and its last frame, since a video that stands still is not ranked.
            for index in range(max(chunk.start, 1), min(chunk.stop, request.num_frames - 1)):
                frames[index - chunk.start] = np.roll(frames[index - chunk.start], index, axis=1)
            yield self.break_down(frames) if chunk.start and self.fault and self.when in request.prompt else frames
        self.tell("end", prompt=request.prompt)

    def break_down(self, frames):
        print("the toy is about to fail")
        if self.fault == "raise":
            raise ValueError("a bad tensor")
        if self.fault == "memory":
            bytearray(2**60)
        if self.fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "stopped":
            os.kill(os.getpid(), signal.SIGSTOP)
        if self.fault == "exit":
            sys.exit(0)
        if self.fault == "hang":
            child = subprocess.Popen(["sleep", "600"], start_new_session=True)
            self.tell("hang", child=child.pid)
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
            time.sleep(600)
        wrong = {
            "dtype": frames / 255,
            "size": frames[:, ::2],
            "short": frames[:-4],
            "long": np.concatenate([frames, frames[:3]]),
        }
        return wrong.get(self.fault, frames)
