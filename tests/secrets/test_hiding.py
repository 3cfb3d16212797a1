"""What counts as a secret, and what does not."""

import base64
import json
import time
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentsim.secrets import filled, hide, hide_start, learn_request, remember, reveal

ORDINARY = [
    {"max_tokens": 4096, "input_tokens": "123456789012345"},
    {"page_token": "CiAKGjBpNDd2Nmp2", "nextPageToken": "CiAKGjBpNDd2Nmp3"},
    {"key": "user:12345:profile", "sort_key": "created_at_2024", "public_key": "ssh-AAAAB3Nz1"},
    {"token": "USDC", "logprobs": [{"token": "internationalization"}]},
    {"token": "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"},
    {"authorization": {"id": "auth_123456789012", "status": "approved"}},
    {"secret": "the butler did it", "credentials": "MD, PhD", "cookie": "oatmeal"},
    {"has_password": "yes", "password": "", "api_key": "${SHOP_KEY}", "pwd": "/home/me/project1"},
    {"signature": "EqQBCgIYAhIM1gbcDa9G", "call_id": "call_1234567890ab"},
    {"properties": {"password": {"type": "string", "title": "Password"}}},
    {"properties": {"credentials": {"$ref": "#/$defs/Credentials", "required": ["account_name"]}}},
    "My password is hunter2, and the password: required field is empty.",
    'token = self.oauth2_token; api_key=os.environ["OPENAI_API_KEY"]; key = b64encode(x)',
    "Send Authorization: Bearer YOUR_API_KEY to postgres://user:password@localhost:5432/db",
    "https://shop.example/items?key=PROJ-1234&page_token=CiAKGjBpNDd2Nmp4 git@host:a/b",
    "http://localhost:8080?mail=me@example.org",
]


@pytest.mark.parametrize("data", ORDINARY, ids=lambda data: str(data)[:30])
def test_ordinary_data_stays_as_it_is(data):
    assert hide(data) is data
    assert hide(text := json.dumps(data)) is text


@pytest.mark.parametrize(
    "form",
    [
        '{"token": "%s"}',
        "{'client_secret': '%s'}",
        json.dumps('{"apiKey": "%s"}'),
        "Client(api_key='%s')",
        "export SHOP_TOKEN=%s",
        "x-api-key: %s.",
        "Authorization: Bearer %s",
        "GET /v1?key=%s&alt=sse",
        "redis://:%s@cache:6379",
        "https://%s@git.example/shop.git",
        "Server=db;Password=%s;",
    ],
)
def test_a_key_that_a_text_names_is_hidden_there_and_then_everywhere(form, key):
    assert hide(key) == key
    hidden = hide(form % key)
    assert hidden == form % hide(key) != form % key
    assert (reveal(hidden), hide(hidden)) == (form % key, hidden)


@pytest.mark.parametrize("password", ["hunter2", 'a "b"', 1234])
def test_a_short_secret_is_hidden_in_its_field_only(password):
    data = {"password": password, "note": f"not {password}"}
    expected = data | {"password": "[hidden:short]"}
    assert hide(data) == json.loads(hide(json.dumps(data))) == expected


@pytest.mark.parametrize(
    ("name", "is_secret"),
    [
        *((name, True) for name in ("X_API_KEY", "X_TOKEN", "X_KEY_PROD", "X_PASS", "XPASSWORD")),
        *((name, False) for name in ("X_KEY_FILE", "X_AUTH_SOCK", "X_KEY_ID", "TOKENIZERS_X")),
    ],
)
def test_environment_variables_that_hold_keys(name, is_secret, key, monkeypatch):
    monkeypatch.setenv(name, key)
    assert (key not in hide(f"a {key} b")) is is_secret


def test_a_variable_with_a_path_a_url_or_a_short_key(key, monkeypatch, tmp_path):
    monkeypatch.setenv("X_CREDENTIALS", str(tmp_path))
    monkeypatch.setenv("X_API_KEY", "elevenchars")
    monkeypatch.setenv("DATABASE_URL", f"postgres://me:{key}@db/shop")
    assert hide([str(tmp_path), "elevenchars", key]) == [str(tmp_path), "elevenchars", hide(key)]
    assert hide(key) != key


def test_a_requests_credentials_are_known_in_each_spelling(key):
    password, cookie, harmless = f'{key}/"é+', key[::-1], key.upper()
    basic = base64.b64encode(f"me:{password}".encode()).decode()
    headers = {"Authorization": f"Basic {basic}", "Cookie": f"a=1; s={cookie}"}
    learn_request("http://127.0.0.1/", headers | {"Idempotency-Key": harmless})
    for spelled in (password, quote(password, ""), json.dumps(password)[1:-1], basic, cookie):
        assert hide(spelled).startswith("[hidden:")
        assert reveal(hide(spelled)) == spelled
    assert hide(harmless) == harmless


@given(
    st.lists(st.sampled_from([0, 1, "", "a", "bc ", "x" * 600]), max_size=12), st.integers(0, 99)
)
def test_a_known_value_is_found_at_any_offset_and_before_any_cut(parts, size):
    remember(*(keys := ["Q1w2e3r4t5y6", "Z" * 700 + "9"]))
    text = "".join(keys[part] if isinstance(part, int) else part for part in parts)
    assert hide(text) == text.replace(keys[0], hide(keys[0])).replace(keys[1], hide(keys[1]))
    assert hide_start(text, size) == hide(text)[:size]


@pytest.mark.parametrize(
    ("live", "fits"),
    [("Use k2 now", True), ("Use  now", True), ("Use k2 or not now", False), ("Use k2", False)],
)
def test_only_a_key_fits_a_placeholder(live, fits):
    assert (filled("Use [hidden:0123456789ab] now", live) == live) is fits


@pytest.mark.parametrize("piece", ["token=", '"password":"', "a://b:@", "Bearer ", "key\\", "x"])
def test_the_time_grows_in_step_with_any_text(piece):
    def seconds(count):
        start = time.process_time()
        hide(piece * count + "=")
        return time.process_time() - start

    assert seconds(20_000) < 30 * seconds(2000) + 0.05
