"""What a browser does with the token."""

from playwright.sync_api import expect, sync_playwright

from reelseek.web.access import Access
from s3server import stand_in


def test_the_link_signs_in_every_tab_and_no_other_port(chromium, serve, library):
    access, heard = Access.of("localhost", "127.0.0.1", [], None), []
    url = serve(library, access).base_url

    def listen(request):
        heard.append(str(request.headers))
        return 200, "another user's page"

    with sync_playwright() as playwright, stand_in(listen) as other:
        context = playwright.chromium.launch(executable_path=chromium).new_context()
        (page := context.new_page()).goto(f"{url}/#token={access.token}")
        page.wait_for_function("() => localStorage.token")

        (page := context.new_page()).goto(f"{url}/?q=bars")
        with page.expect_response(lambda response: "/media" in response.url) as media:
            page.get_by_label("Play h264").click()
        assert media.value.ok and access.token not in media.value.url

        page.goto(other)
        assert heard and access.token not in "".join(heard)
        assert (context.cookies(), page.evaluate("localStorage.length")) == ([], 0)

        page.goto(f"{serve(library, Access.of('localhost', '127.0.0.1', [], None, no_token=True)).base_url}/?q=bars")
        expect(page.locator(".card h3")).to_have_count(7, timeout=30_000)
