import os
import time

import pytest
from huggingface_hub import close_session, constants

from memtax.downloads import memobench
from tests.support.hub_server import Hub


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The real client, with no token and empty caches, aimed at a hub on loopback. `hub.waits` lists its pauses."""
    hub, home = Hub(), tmp_path / "hf home"
    for name in [name for name in os.environ if name.upper().startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    switches = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
    for name, value in {"HF_ENDPOINT": hub.url, "HF_HOME": str(home), "no_proxy": "127.0.0.1", **switches}.items():
        monkeypatch.setenv(name, value)
    # The client read the environment when it was imported.
    for name, value in {
        "ENDPOINT": hub.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HOME": str(home),
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_ASSETS_CACHE": str(home / "assets"),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": False,
        "DOWNLOAD_CHUNK_SIZE": 1024,
        **dict.fromkeys(switches, True),
    }.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(memobench, "PROMPTS_URL", f"{hub.url}/git/")
    hub.waits, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: hub.waits.append(seconds) if seconds >= 1 else sleep(seconds))
    monkeypatch.chdir(tmp_path)
    yield hub
    close_session()
    hub.close()
