import json

import aiohttp
import pytest

from draino_py.cluster.client import errors
from draino_py.cluster.client.errors import CredentialsError
from draino_py.cluster.client.responses import status_error, transport_error


def status(message="no", **causes):
    listed = [{"reason": reason, "message": text} for reason, text in causes.items()]
    return json.dumps({"message": message, "details": {"causes": listed}}).encode()


@pytest.mark.parametrize(
    ("code", "body", "kind"),
    [
        (400, status(), errors.Refused),
        (401, status(), errors.Untrusted),
        (403, status(), errors.Forbidden),
        (403, status('admission webhook "x" denied the request'), errors.Forbidden),
        (404, b'{"message": "not found", "details": {"name": "webhook"}}', errors.NotFound),
        (404, status("no route to webhook"), errors.Unavailable),
        (408, status(), errors.Unavailable),
        (409, status(), errors.Conflict),
        (410, status(), errors.Expired),
        (422, status(), errors.Refused),
        (429, status(), errors.Throttled),
        (429, status(DisruptionBudget="web needs 2"), errors.Refused),
        (429, status('admission webhook "x" denied the request'), errors.Refused),
        (500, status("etcdserver: request timed out"), errors.Unavailable),
        (500, status("This pod has more than one PodDisruptionBudget"), errors.Refused),
        (500, status('failed calling webhook "x"'), errors.Refused),
        (503, b"", errors.Unavailable),
    ],
)
def test_the_kind_of_an_answer(code, body, kind):
    assert type(status_error(code, body, {})) is kind


@pytest.mark.parametrize(
    "body",
    [
        b"<p>Authorization: Bearer secret</p>",
        b"\xff",
        b"[]",
        b"null",
        b"{}",
        b'{"message": "", "details": 1}',
    ],
)
def test_a_body_that_is_no_status_is_never_quoted(body):
    error = status_error(502, body, {})
    assert (str(error), error.causes) == ("HTTP 502", {})


def test_the_message_and_causes_are_one_short_line():
    error = status_error(429, status("a\nb" + "c" * 1000, DisruptionBudget="\x1b[31m"), {})
    assert (str(error)[:4], len(str(error))) == (r"a\nb", 500)
    assert error.causes == {"DisruptionBudget": r"\x1b[31m"}


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("", 0), ("-1", 0), ("1.5", 0), ("Tue, 01 Jan 2030 00:00:00 GMT", 0)]
)
def test_retry_after(header, seconds):
    assert status_error(429, status(), {"Retry-After": header}).retry_after == seconds


@pytest.mark.parametrize(
    ("failure", "kind", "message"),
    [
        (CredentialsError("the plugin failed"), errors.Untrusted, "the plugin failed"),
        (TimeoutError(), errors.Unavailable, "no answer in time"),
        (ConnectionResetError(), errors.Unavailable, "ConnectionResetError"),
        (OSError("no route"), errors.Unavailable, "no route"),
        (aiohttp.InvalidURL("http://user:secret@proxy.invalid"), errors.Unavailable, "InvalidURL"),
    ],
)
def test_a_request_that_got_no_answer(failure, kind, message):
    error = transport_error(failure)
    assert (type(error), str(error)) == (kind, message)
