import pytest
from tiny_encoders import picture_encoder, text_encoder

from netlet.pipeline import encoder_choice


@pytest.fixture(scope="session")
def reader(tmp_path_factory):
    return text_encoder(tmp_path_factory.mktemp("reader"))


@pytest.fixture(scope="session")
def viewer(tmp_path_factory):
    return picture_encoder(tmp_path_factory.mktemp("viewer"))


@pytest.fixture
def at_hand(reader, viewer, monkeypatch):
    """Have `auto` find the tiny encoders."""
    for name, folder in (("ENGLISH", reader), ("MULTILINGUAL", reader), ("PHOTOS", viewer)):
        monkeypatch.setattr(encoder_choice, name, str(folder))
