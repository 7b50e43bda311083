from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from speed.clips import write_pan


@pytest.fixture
def say(capsys: pytest.CaptureFixture[str]) -> Callable[[str], None]:
    def say(line: str) -> None:
        with capsys.disabled():
            print(f"\n{line}")

    return say


@pytest.fixture(scope="session")
def cuda() -> None:
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session")
def reference(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_pan(tmp_path_factory.mktemp("reference") / "truth.mp4", 1920, 1080)


@pytest.fixture(scope="session")
def videos(tmp_path_factory: pytest.TempPathFactory) -> list[Path]:
    folder, speeds = tmp_path_factory.mktemp("videos"), (0.98, 0.9, 0.7, 0.4, 0.8, 0.6)
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda n: write_pan(folder / f"{n}.mp4", 832, 480, speed=speeds[n]), range(len(speeds))))
