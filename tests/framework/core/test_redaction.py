"""A secret is hidden however it was escaped on its way into a message."""

import base64
import json
import re
from urllib.parse import quote, quote_plus

import orjson
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from yarl import URL

from kubewright.testing import condition
from kubewright.text.redaction import Redactor
from tests.framework.widgets import SECRET, Widget, controller, says, widget


def as_go_writes(text):
    escaped = json.dumps(text, ensure_ascii=False)
    return re.sub("[<>&\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", escaped)


ENCODERS = {
    "plain": str,
    "repr": repr,
    "ascii": ascii,
    "bytes": lambda text: repr(text.encode()),
    "json": json.dumps,
    "json in utf-8": lambda text: json.dumps(text, ensure_ascii=False),
    "json in capitals": lambda text: "".join(
        f"\\u{ord(each):04X}" if ord(each) < 0x10000 else each for each in text
    ),
    "json with slashes": lambda text: json.dumps(text).replace("/", "\\/"),
    "go": as_go_writes,
    "orjson": lambda text: orjson.dumps(text).decode(),
    "repr of orjson": lambda text: repr(orjson.dumps(text)),
    "repr of json": lambda text: repr(json.dumps(text)),
    "four layers": lambda text: str([repr(json.dumps(json.dumps(text)))]),
    "quote": quote,
    "quote_plus": quote_plus,
    "quote in lower case": lambda text: re.sub("%..", lambda match: match[0].lower(), quote(text, safe="")),
    "quote of json": lambda text: quote(json.dumps(text)),
    "json of quote": lambda text: json.dumps(quote(text)),
    "yarl's password": lambda text: str(URL("http://u@localhost").with_password(text)),
    "yarl's query": lambda text: str(URL("http://localhost").with_query(key=text)),
    "yarl's path": lambda text: str(URL("http://localhost") / f"x{text}"),
}
PIECES = [*"é€😀\x7f\x00\n\t\u2028 '\"\\/+&<@:=~%aZ0", "%41", "%2f", "\\n", "\\u00e9"]
SECRETS = st.lists(st.sampled_from(PIECES), max_size=8).map(lambda pieces: f"QQ{''.join(pieces)}WW")


def hiding(*values):
    redactor = Redactor()
    for value in values:
        redactor.hide(value)
    return redactor


@pytest.mark.parametrize("encoder", ENCODERS)
@given(SECRETS)
@example("QQpä ss/\"w'<ö>\\rd+😀WW")
def test_exactly_the_secret_is_taken_out(encoder, secret):
    encoded = ENCODERS[encoder](secret)
    scrubbed = hiding(secret).scrub(f"50%25 \\n {encoded} end\\t")
    expected = "[redacted]" if encoder == "json in capitals" else re.sub("(?s)QQ.*WW", "[redacted]", encoded)
    assert scrubbed == f"50%25 \\n {expected} end\\t"


def test_a_secret_that_a_url_library_quotes_anew_is_hidden():
    url = URL("http://localhost/?key=" + "QQ%41%2fé WW")
    assert hiding("QQ%41%2fé WW").scrub(str(url)) == "http://localhost/?key=[redacted]"


@pytest.mark.parametrize("secret", ["pass\ud800word", "pass\udcffword", "pass\ud83d\ude00word"])
@pytest.mark.parametrize("encode", [str, repr, json.dumps])
def test_a_secret_with_surrogates_is_hidden(secret, encode):
    assert hiding(secret).scrub(encode(secret)).strip("'\"") == "[redacted]"


def test_a_secrets_data_is_hidden_in_base64_and_as_bytes():
    value = b"\xfb\xff\xfe\x00key"
    encoded, redactor = base64.b64encode(value).decode(), Redactor()
    redactor.learn(SECRET.new("s", data={"key": encoded, "removed": None}))
    for text in (encoded, quote(encoded, safe=""), quote(value), repr(value)[2:-1]):
        assert redactor.scrub(text) == "[redacted]"


def test_secrets_that_overlap_leave_nothing_of_either():
    assert hiding("abcdef", "defghi", "bcde").scrub("<abcdefghi>") == "<[redacted]>"


def test_what_is_revealed_or_short_is_shown_until_it_is_hidden():
    redactor = Redactor()
    redactor.learn(SECRET.new("s", data={"user": "YWRtaW4=", "short": "YWJj"}))
    assert redactor.scrub("admin abc") == "[redacted] abc"
    redactor.reveal("admin")
    assert redactor.scrub("admin abc") == "admin abc"
    redactor.hide("admin")
    assert redactor.scrub("admin abc") == "[redacted] abc"


def test_a_password_that_passed_through_json_stays_out_of_the_condition(kube, start_manager):
    @controller(reads=(SECRET,))
    async def signs_in(obj, ctx):
        secret = await ctx.require(SECRET, "login")
        password = base64.b64decode(secret["data"]["password"]).decode()
        raise RuntimeError(f"refused {json.dumps({'password': password})}")

    kube.create(SECRET.new("login", stringData={"password": "größenwahn"}))
    start_manager(signs_in)
    kube.create(widget())
    assert '{"password": "[redacted]"}' in condition(kube.wait(Widget, "w", says("refused")))["message"]
