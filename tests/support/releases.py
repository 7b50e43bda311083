"""Releases as another harness would write them: decoded by PyAV, and scored by scikit-image and lpips."""

import json
from dataclasses import dataclass
from statistics import fmean

import av
import cv2
import numpy as np
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from memtax.media.write import write_video
from tests.support.datasets import put
from tests.support.oracles import lpips_of

WANG = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
FILTERS = {
    "bicubic": lambda frame, size: Image.fromarray(frame).resize(size, Image.BICUBIC),
    "lanczos": lambda frame, size: Image.fromarray(frame).resize(size, Image.LANCZOS),
    "opencv-area": lambda frame, size: cv2.resize(frame, size, interpolation=cv2.INTER_AREA),
    "opencv-cubic": lambda frame, size: cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC),
}


def flat(scores, closure):
    return scores


def nested(scores, closure):
    """Rounded, with prefixes, and with 1−LPIPS."""
    names = {"psnr": "PSNR", "ssim": "SSIM", "lpips": "1-LPIPS"}
    shown = {names[name]: round(1 - value if name == "lpips" else value, 4) for name, value in scores.items()}
    return {"metrics": {f"{'closure' if closure else 'mean'}_{name}": value for name, value in shown.items()}}


def decoded(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def save(path, frames, lossless=True):
    write_video(path, [np.stack(frames)], fps=16, lossless=lossless)
    return path


def tree(folder):
    paths = [folder, *folder.rglob("*")]
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


@dataclass
class Harness:
    folder: object
    size: object
    filter: str
    ssim: str
    reference: str = "frame0"
    spelling: object = flat
    lpips: object = None
    raw: bool = False
    """Whether it scores the frames that it was given, and stores them with loss."""

    def add(self, method, sample, frames, truth, *, keep_input=False, **facts):
        """`truth` is the input image of a closure sample, and otherwise the frames."""
        closure, casm = sample.startswith(("A_", "OV_")), sample.startswith(("A_", "OV_", "D_"))
        folder = self.folder / f"res_{'casm_test' if casm else 'memobench'}_{method}" / sample
        video = save(folder / "video.mp4", frames, lossless=not self.raw)
        frames = frames if self.raw else decoded(video)
        if closure:
            pairs = [(frames[-1], truth if self.reference == "input" else frames[0])]
        else:
            pairs = [(frame, truth[round(i * (len(truth) - 1) / (len(frames) - 1))]) for i, frame in enumerate(frames)]
        if keep_input:
            Image.fromarray(truth).save(folder / "input.png")
        each = [self.score(*pair) for pair in pairs]
        scores = {name: fmean(one[name] for one in each) for name in each[0]}
        put(folder / "metrics.json", json.dumps(self.spelling(scores, closure) | facts))
        self.scores[method, sample] = scores
        own = [one for (name, other), one in self.scores.items() if name == method and (folder.parent / other).exists()]
        means = [f"{fmean(one[name] for one in own):.4f}" for name in scores]
        put(folder.parent / "summary.csv", f"{','.join(scores)}\n{','.join(means)}\n")

    def score(self, frame, truth):
        size = frame.shape[1::-1] if self.size == "native" else self.size
        a, b = (np.asarray(FILTERS[self.filter](one, size)) for one in (frame, truth))
        x, y = (
            np.asarray(Image.fromarray(one).convert("L"))[..., None] if "grey" in self.ssim else one for one in (a, b)
        )
        window = WANG if "gaussian" in self.ssim else {}
        scores = {
            "psnr": peak_signal_noise_ratio(a, b, data_range=255),
            "ssim": structural_similarity(x, y, channel_axis=2, data_range=255, **window),
        }
        return scores | ({"lpips": lpips_of(self.lpips, a, b)} if self.lpips else {})

    def alter(self, method, sample, **changes):
        (path,) = self.folder.glob(f"res_*_{method}/{sample}/metrics.json")
        scores = {name: value + changes.get(name, 0) for name, value in self.scores[method, sample].items()}
        path.write_text(json.dumps(self.spelling(scores, sample.startswith(("A_", "OV_")))))

    def __post_init__(self):
        self.scores = {}


def view(seed, width=48, height=36):
    """A picture with detail at two scales, so that every filter and every SSIM gives it another score."""
    random = np.random.default_rng(seed)
    coarse = cv2.resize(random.uniform(40, 215, (6, 8, 3)), (width, height), interpolation=cv2.INTER_CUBIC)
    return (coarse + random.normal(0, 12, coarse.shape)).clip(0, 255).astype(np.uint8)


def imitation(frames, seed, size=(64, 40)):
    """A model's video of these frames, which strays ever further from them."""
    other, count = view(seed, *size).astype(float), len(frames)
    shares = 0.1 + 0.5 * np.arange(count) / count
    return [
        ((1 - s) * cv2.resize(frame, size) + s * other).astype(np.uint8)
        for frame, s in zip(frames, shares, strict=True)
    ]


def add_closures(harness, methods=("i3dm", "hydra"), count=2, **options):
    for number, method in enumerate(methods):
        for index in range(count):
            image = view(index)
            frames = imitation([image] * 162, 100 + 10 * number + index, (64 + 16 * number, 40))
            harness.add(method, f"OV_s{index}", frames, image, **options)
    return harness
