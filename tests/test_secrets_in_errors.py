"""Secrets in the forms that the messages of common exceptions give them."""

import subprocess

import pytest
from pydantic import BaseModel, ValidationError

from portact.text.secrets import masker


@pytest.mark.parametrize(
    "text",
    [
        str([(b"host", b"shop"), (b"authorization", b"Basic opensesame")]),
        str(subprocess.CalledProcessError(1, ["mysql", "--password", "opensesame", "--host", "shop"])),
        "user[password]=opensesame&user[name]=shop",
    ],
)
def test_only_the_secret_is_masked(text):
    masked = masker()(text)
    assert "opensesame" not in masked and "shop" in masked


def test_a_secret_that_pydantic_refused_is_masked():
    class Login(BaseModel):
        pin: int
        branch: int

    with pytest.raises(ValidationError) as refused:
        Login(pin="opensesame", branch="shop")
    masked = masker()(str(refused.value))
    assert "opensesame" not in masked and "shop" in masked
