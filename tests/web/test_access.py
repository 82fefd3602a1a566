import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from reelseek.errors import UsageError
from reelseek.web import limits
from reelseek.web.access import Access
from reelseek.web.tokens import own_token, secret_path


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


def test_only_loopback_may_go_without_a_token_and_only_when_asked():
    for host, address in (("localhost", "127.0.0.1"), ("::1", "::1")):
        assert len(Access.of(host, address, [], None).token) >= 32
        assert Access.of(host, address, [], None, no_token=True).token is None
    others = [("0.0.0.0", "0.0.0.0", []), ("::", "::", []), ("nas", "192.0.2.7", []), ("::1", "::1", ["proxy.example"])]
    for where in others:
        with pytest.raises(UsageError, match="for loopback only"):
            Access.of(*where, None, no_token=True)
    with pytest.raises(UsageError, match="contradicts REELSEEK_TOKEN"):
        Access.of("::1", "::1", [], "a-token-of-the-test", no_token=True)
    with pytest.raises(UsageError, match="16 or more"):
        Access.of("0.0.0.0", "0.0.0.0", [], "short")


def test_a_token_belongs_to_one_user_and_one_index(state, monkeypatch):
    with ThreadPoolExecutor(8) as servers:
        (token,) = set(servers.map(own_token, ["/index"] * 8))
    assert [path.stat().st_mode & 0o777 for path in state.rglob("*")] == [0o700, 0o600]
    assert token == own_token("/index") != own_token("/other")
    monkeypatch.setenv("XDG_STATE_HOME", str(state / "of another user"))
    assert own_token("/index") != token


@pytest.mark.parametrize("spoil", [lambda path: path.chmod(0o644), lambda path: path.write_bytes(b"")])
def test_a_secret_that_others_may_know_is_replaced(state, spoil):
    token = own_token("/index")
    spoil(secret_path())
    with pytest.warns(UserWarning, match="earlier links no longer work"):
        assert token != own_token("/index") == own_token("/index")


def test_with_nowhere_to_keep_a_secret_each_start_has_a_token_of_its_own(state):
    state.touch()
    with pytest.warns(UserWarning, match="this link ends with this server"):
        assert own_token("/index") != own_token("/index")


@pytest.mark.parametrize("path", ["/", "/api/status", "/openapi.json"])
def test_the_host_header_is_checked(client, path):
    for host in ("localhost:1", "LOCALHOST", "[::1]:8300", "127.0.0.1"):
        assert client.get(path, headers={"Host": host}).status_code == 200
    for host in ("other.example", "localhost.other.example", "other.example@localhost", "192.0.2.7", "[", ""):
        assert client.get(path, headers={"Host": host}).status_code == 400


def test_other_sites_pages_are_refused(client):
    for headers in ({"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "http://a.example"}):
        assert client.get("/api/status", headers=headers).status_code == 403
        assert (
            "default-src 'self'" in client.get("/?q=a+shared+link", headers=headers).headers["content-security-policy"]
        )
    assert client.get("/api/status", headers={"Origin": str(client.base_url).rstrip("/")}).status_code == 200


def test_every_route_needs_the_token(library, serve, ids):
    access = Access.of("0.0.0.0", "0.0.0.0", ["Videos.example"], None)
    client = serve(library, access)
    for path, calls in client.get("/openapi.json").json()["paths"].items():
        for method in calls:
            ask = partial(client.request, method, path.format(id=ids["h264"], number=0))
            for bearer in ("", "Bearer", "Bearer wrong", f"Bearer {access.media_key}"):
                assert ask(headers={"Authorization": bearer}, params={"key": "wrong"}).status_code == 401
            assert ask().status_code == 401
            assert ask(params={"key": access.media_key}).status_code == (200 if path.endswith("/media") else 401)
    assert all(
        client.get(path).status_code == 404 for path in ("/x/%2e%2e/api/status", "/API/status", "/%2e%2e/app.py")
    )
    session = client.post("/api/session", headers={"Authorization": f"Bearer {access.token}"})
    assert session.json() == {"key": access.media_key} and not session.cookies
    assert [access.knows(host) for host in ("videos.example:443", "192.0.2.7", "a.example")] == [True, True, False]


def test_a_large_upload_is_refused_before_it_is_sent(client):
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=10) as connection:
        head = f"POST /api/search HTTP/1.1\r\nHost: localhost\r\nAuthorization: {client.headers['authorization']}\r\n"
        head += f"Content-Length: {limits.UPLOAD_BYTES + 1}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    assert client.post("/api/search", content=iter([b"of no stated length"])).status_code == 411
