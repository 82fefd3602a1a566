import socket

import pytest

from reelseek.errors import UsageError
from reelseek.web import limits
from reelseek.web.access import Access


def test_only_loopback_goes_without_a_token():
    assert Access.of("localhost", "127.0.0.1", [], None).token is Access.of("::1", "::1", [], None).token is None
    others = [("0.0.0.0", "0.0.0.0", []), ("::", "::", []), ("nas", "192.0.2.7", []), ("::1", "::1", ["proxy.example"])]
    tokens = {Access.of(*where, None).token for where in others}
    assert len(tokens) == 4 and min(map(len, tokens)) >= 32
    with pytest.raises(UsageError, match="16 or more"):
        Access.of("0.0.0.0", "0.0.0.0", [], "short")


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
            for headers in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": f"{access.cookie[0]}=wrong"}):
                assert client.request(method, path.format(id=ids["h264"], number=0), headers=headers).status_code == 401
    assert all(
        client.get(path).status_code == 404 for path in ("/x/%2e%2e/api/status", "/API/status", "/%2e%2e/app.py")
    )
    cookie = client.post("/api/session", headers={"Authorization": f"Bearer {access.token}"}).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and access.token not in cookie
    assert client.get("/api/status").status_code == 200
    assert [access.knows(host) for host in ("videos.example:443", "192.0.2.7", "a.example")] == [True, True, False]


def test_a_large_upload_is_refused_before_it_is_sent(client):
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=10) as connection:
        head = f"POST /api/search HTTP/1.1\r\nHost: localhost\r\nContent-Length: {limits.UPLOAD_BYTES + 1}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    assert client.post("/api/search", content=iter([b"of no stated length"])).status_code == 411
