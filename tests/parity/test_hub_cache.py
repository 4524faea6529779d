"""attnd and huggingface_hub each find what the other stored. Both talk to the mock hub."""

import contextlib
import subprocess
from pathlib import Path

import huggingface_hub as hf
import pytest

from tests.http.mock_hub import MockHub
from tests.parity.server import PROGRAM

pytestmark = pytest.mark.quick

ID = "org/model"
FILES = {
    "config.json": b"{}",
    "model.safetensors": b"weights",
    "modules.json": b'[{"path": "1_Pooling"}]',
    "1_Pooling/config.json": b"[]",
}


@pytest.fixture
def hub():
    with contextlib.closing(MockHub()) as hub:
        # Python tells the hub from its store by the host's name alone.
        hub.store_url = hub.store_url.replace("127.0.0.1", "localhost")
        hub.publish(ID, FILES)
        yield hub


def pull(hub, cache):
    command = [PROGRAM, "pull", ID]
    env = {"HF_ENDPOINT": hub.url, "HF_HOME": str(cache.parent), "HF_HUB_CACHE": str(cache)}
    return Path(subprocess.check_output(command, env=env, text=True).strip())


def download(hub, cache, name, **options):
    return hf.hf_hub_download(ID, name, cache_dir=cache, endpoint=hub.url, token=False, **options)


def test_python_finds_what_attnd_stored(hub, tmp_path):
    cache = tmp_path / "hub"
    folder = pull(hub, cache)
    hub.requests.clear()
    for name in FILES:
        assert download(hub, cache, name, local_files_only=True) == str(folder / name)
        assert download(hub, cache, name) == str(folder / name)
    assert {request.method for request in hub.requests} == {"HEAD"}
    assert hf.try_to_load_from_cache(ID, "tokenizer.json", cache) is hf._CACHED_NO_EXIST
    report = hf.scan_cache_dir(cache)
    assert report.warnings == []
    assert report.size_on_disk == sum(map(len, FILES.values()))


def test_attnd_fetches_only_what_python_left_out(hub, tmp_path):
    cache = tmp_path / "hub"
    for name in ["config.json", "model.safetensors"]:
        stored = Path(download(hub, cache, name))
    hub.requests.clear()
    assert pull(hub, cache) == stored.parent
    fetched = {request.name for request in hub.requests if request.method == "GET"}
    assert fetched == {"modules.json", "1_Pooling/config.json"}
