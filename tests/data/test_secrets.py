"""The columns and values that are never shown as samples."""

import pytest

from portact_actions.generating.secrets import is_secret_column, is_secret_value
from portact_actions.sql.schema import Column, Table


@pytest.mark.parametrize(
    ("name", "is_secret"),
    [
        ("wp_options.option_value", True),
        ("AppSettings.Value", True),
        ("AccessTokens.id", True),
        ("users.user_activation_key", True),
        ("django_session.session_data", True),
        ("konten.Kennwort", True),
        ("settings.name", False),
        ("product_options.value", False),
        ("metals.value", False),
    ],
)
def test_columns(name, is_secret):
    table, column = name.split(".")
    assert is_secret_column(Table(table, None, ()), Column(column, "TEXT")) is is_secret


@pytest.mark.parametrize(
    ("text", "is_secret"),
    [
        ("4111 1111 1111 1111", True),
        ("DE89 3704 0044 0532 0130 00", True),
        ("Server=db;Password=opensesame", True),
        ("https://example.org/reset?token=a1b2", True),
        ("Bearer abcdefghijklmnop", True),
        ("Basic subscription", False),
        ("4006381333931", False),
        ("US0378331005", False),
    ],
)
def test_values(text, is_secret):
    assert is_secret_value(text) is is_secret
