"""Folders as sentence-transformers and peft save them give those libraries' results, or are
refused by the name of the setting."""

import json
import re

import peft
import pytest
import torch

from tests.fixtures.folders.adapters import ADAPTERS
from tests.fixtures.folders.sentences import SENTENCES
from tests.parity.server import serving

SAVED = {f"sentence {name}": saved for name, saved in SENTENCES.items()}
SAVED |= {f"adapter {name}": saved for name, saved in ADAPTERS.items()}


def settings_of(table):
    return {name.removeprefix("cross:").partition("=")[0] for name in table}


@pytest.mark.parametrize("name", SAVED)
def test_folder(name, tmp_path_factory, assert_agrees):
    saved, folder = SAVED[name], tmp_path_factory.mktemp("saved")
    torch.manual_seed(0)
    saved.save(folder)
    if saved.refusal:
        refused = pytest.raises(RuntimeError, match=f"did not start.*{re.escape(saved.refusal)}")
        with refused, serving("--model", folder):
            pass
        return
    cases = saved.answer(folder)
    assert cases
    with serving("--model", folder) as server:
        for path, request, reply in cases:
            assert_agrees(f"saved {name.split()[0]}s", reply, server.post(path, request))


def test_every_setting_of_peft_is_tried():
    assert set(peft.LoraConfig().to_dict()) <= settings_of(ADAPTERS)


@pytest.mark.parametrize("name", ["type=all", "cross:prompts"])
def test_every_setting_of_sentence_transformers_is_tried(name, tmp_path):
    SENTENCES[name].save(tmp_path)
    files = [*tmp_path.glob("**/*sentence*.json"), *tmp_path.glob("[1-9]_*/config.json")]
    written = {key for file in files for key in json.loads(file.read_text())}
    follow_from_others = {"__version__", "embedding_dimension", "in_features", "dimension"}
    assert written - follow_from_others - {"dropout"} <= settings_of(SENTENCES)
