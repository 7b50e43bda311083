import hashlib
import socket
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest
import torch

from memtax.core.errors import InputError
from memtax.metrics.lpips import weights
from memtax.metrics.lpips.weights import MissingWeights, alexnet_file, load_alexnet
from tests.support.oracles import random_alexnet

CONTENT = b"stands for the weights"
NAME = f"alexnet-owt-{hashlib.sha256(CONTENT).hexdigest()[:8]}.pth"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(self.server.body)


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.status, server.body = [], 200, CONTENT
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub(tmp_path, monkeypatch, server):
    """An empty torch cache, with downloads coming from `server`."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("MEMTAX_ALEXNET", raising=False)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(weights, "ALEXNET_URL", f"http://127.0.0.1:{server.server_port}/{NAME}")
    return tmp_path / "torch/hub/checkpoints"


@pytest.fixture
def named(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("MEMTAX_ALEXNET", "~/my weights.pth")
    return tmp_path / "my weights.pth"


def test_the_address_is_torchvisions():
    from torchvision.models import AlexNet_Weights

    assert AlexNet_Weights.IMAGENET1K_V1.url == weights.ALEXNET_URL


@pytest.mark.parametrize("variable", ["TORCH_HOME", "XDG_CACHE_HOME", "HOME"])
def test_torchvisions_cached_file_is_found(hub, tmp_path, monkeypatch, variable):
    monkeypatch.delenv("TORCH_HOME")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv(variable, str(tmp_path))
    cached = Path(torch.hub.get_dir(), "checkpoints", NAME)
    cached.parent.mkdir(parents=True)
    cached.write_bytes(CONTENT)
    assert alexnet_file() == cached


def test_workers_share_one_download(hub, server):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: alexnet_file(), range(4))) == {hub / NAME}
    assert (hub / NAME).read_bytes() == CONTENT
    assert server.asked == [f"/{NAME}"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"status": 404}, "404"),
        ({"body": CONTENT[::-1]}, "wrong checksum"),
        ({"body": CONTENT[:-1]}, "IncompleteRead|wrong checksum"),
    ],
)
def test_a_failed_download_is_not_kept_and_the_next_one_works(hub, server, monkeypatch, answer, cause):
    with monkeypatch.context() as patch:
        for name, value in answer.items():
            patch.setattr(server, name, value)
        with pytest.raises(MissingWeights, match=cause):
            alexnet_file()
    assert [path.suffix for path in hub.iterdir()] == [".lock"]
    assert alexnet_file().read_bytes() == CONTENT


def test_a_refused_connection_says_both_ways_on(hub, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(weights, "ALEXNET_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/{NAME}")
        with pytest.raises(MissingWeights, match=r"downloaded: \[Errno \d+\] Connection refused\. Fetch") as caught:
            alexnet_file()
    for advice in ("MEMTAX_ALEXNET", 'metrics = ["psnr", "ssim"]', "--metrics psnr,ssim"):
        assert advice in str(caught.value)


def test_a_server_that_never_answers_times_out(hub, monkeypatch):
    def impatiently(connection, seconds, usual=socket.socket.settimeout):
        assert seconds is not None
        usual(connection, seconds / 100)

    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(weights, "ALEXNET_URL", f"http://127.0.0.1:{silent.getsockname()[1]}/{NAME}")
        monkeypatch.setattr(socket.socket, "settimeout", impatiently)
        with pytest.raises(MissingWeights, match="timed out"):
            alexnet_file()


def test_a_cache_that_cannot_be_written_counts_as_missing_weights(hub, tmp_path):
    (tmp_path / "torch").touch()
    with pytest.raises(MissingWeights, match="cannot write"):
        alexnet_file()


def test_a_wrong_path_is_not_missing_weights(named):
    with pytest.raises(InputError, match=r"my weights\.pth: MEMTAX_ALEXNET names this") as caught:
        alexnet_file()
    assert not isinstance(caught.value, MissingWeights)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("rest", [{}, {"classifier.1.weight": torch.ones(4, 4)}])
def test_whole_and_features_only_files_load(named, rest, zipped):
    state = random_alexnet()
    torch.save(state | rest, named, _use_new_zipfile_serialization=zipped)
    loaded = [tensor for layer in load_alexnet() for tensor in layer]
    assert all(torch.equal(*pair) for pair in zip(loaded, state.values(), strict=True))


@pytest.mark.parametrize(
    ("bias", "message"),
    [
        (None, "no tensor named features.8.bias"),
        (torch.zeros(3), r"\(3,\), not \(256,\)"),
        (torch.zeros(256).half(), "float16"),
        (torch.full([256], torch.nan), "NaN"),
    ],
)
def test_wrong_tensors_are_named(named, bias, message):
    torch.save(random_alexnet() | {"features.8.bias": bias}, named)
    with pytest.raises(InputError, match=message):
        load_alexnet()


@pytest.mark.parametrize("keep", [0, 100, 5_000_000])
def test_a_cut_off_file_is_refused(named, keep):
    torch.save(random_alexnet(), named)
    named.write_bytes(named.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"my weights\.pth: .*damaged"):
        load_alexnet()


def test_a_file_that_holds_objects_is_not_unpickled(named):
    torch.save(random_alexnet() | {"model": torch.nn.ReLU()}, named)
    with pytest.raises(InputError, match="plain tensors"):
        load_alexnet()
