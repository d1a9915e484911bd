"""`ReActAgent` passes the checks that every framework's agent does."""

import copy
import pickle
from types import SimpleNamespace

import pytest

from portact import action
from portact.stores.codec import decode, encode
from portact.testing import call, record, replay, say
from tests.conversations.checks import ConversationChecks
from tests.conversations.shop import PHOTO, own_agent


class TestReActAgent(ConversationChecks):
    @pytest.fixture
    def harness(self):
        return SimpleNamespace(agent=own_agent)


def test_media_is_bytes_to_code_that_expects_them(tmp_path):
    (tmp_path / "photo.png").write_bytes(PHOTO)
    assert (tmp_path / "photo.png").read_bytes() == PHOTO
    assert type(PHOTO.data) is bytes
    for copied in (pickle.loads(pickle.dumps(PHOTO)), copy.deepcopy(PHOTO), decode(encode(PHOTO))):
        assert (copied, copied.media_type) == (PHOTO, "image/png")


def test_a_recording_keeps_a_picture(model, tmp_path):
    snap = action(lambda: PHOTO, name="snap", read_only=True)
    model.play([call("snap"), say("Red.")])
    for session in (record, replay):
        with session(tmp_path / "run.jsonl"):
            [photo] = own_agent([snap], model).run("Which colour?").artifacts
        assert (photo, photo.media_type) == (PHOTO, "image/png")
