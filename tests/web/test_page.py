"""The page, in Chromium."""

import re
from urllib.parse import parse_qs, urlsplit

import av
import pytest
from playwright.sync_api import expect, sync_playwright

import reelseek
from counting import COLOURS, RATE, number_in, numbers_in, write_counting
from footage import write_video
from probes import wait_for
from reelseek.web.access import Access

expect.set_options(timeout=30_000)

# Videos play at a speed of 0 until a test sets another, so what is on screen does not depend on the machine's load.
STANDING_STILL = """{
  const play = HTMLMediaElement.prototype.play;
  HTMLMediaElement.prototype.play = function () {
    this.playbackRate = 0;
    return play.call(this);
  };
}"""
ON_SCREEN = """() => {
  const video = document.querySelector("video");
  if (!video || video.readyState <= 2 || video.seeking || video.paused) return null;
  const brush = new OffscreenCanvas(160, 1).getContext("2d");
  brush.drawImage(video, 0, 0, 160, 1);
  const { data } = brush.getImageData(0, 0, 160, 1);
  return data[3] && [video.currentTime, [...data].filter((_, n) => n % 4 === 0)];
}"""


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--autoplay-policy=no-user-gesture-required"])


@pytest.fixture
def visit(browser):
    """Opens an address. Any script error, alert or request to another host fails the test."""
    faults, contexts = [], []

    def visit(client, address="", **options):
        contexts.append(browser.new_context(base_url=(own := str(client.base_url)), **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda r: r.url.removeprefix("blob:").startswith(own) or faults.append(r.url))
        page.add_init_script(STANDING_STILL)
        page.goto(f"/{address}")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults


def titles(page):
    return page.locator(".card h3")


def state(page):
    return {name: values[0] for name, values in parse_qs(urlsplit(page.url).query).items()}


def playing(page, first=0):
    """The player's time, once it shows that time's frame."""
    seen = []

    def shows_its_frame():
        time_s, row = page.wait_for_function(ON_SCREEN).json_value()
        seen.append(time_s)
        return abs(number_in([row]) - first - time_s * RATE) <= 1.001

    wait_for(shows_its_frame)
    return seen[-1]


def play_to_the_end(page):
    page.evaluate("document.querySelector('video').playbackRate = 8")
    page.wait_for_function("() => document.querySelector('video').ended")


def test_search_watch_and_share_by_keyboard(visit, client, library):
    page, hits = visit(client), library.search("bars")
    expect(page.get_by_role("heading", level=1)).to_have_text("Find the moment in 7 videos")
    page.keyboard.type("bars\n")
    expect(titles(page)).to_have_text([hit.video_id for hit in hits])
    expect(page.locator(".card .chart")).to_have_count(7)
    expect(page.locator(".card img")).to_have_count(6)
    place = next(n for n, hit in enumerate(hits) if hit.video_id == "h264")
    for key in ["ArrowDown", *["ArrowRight"] * place, "Enter"]:
        page.keyboard.press(key)
    assert playing(page) == pytest.approx(hits[place].moments[0].start_s, abs=0.001)
    assert "/media?key=" in page.locator("video").get_attribute("src")
    expect(visit(client, f"?{urlsplit(page.url).query}").locator("#viewer-title")).to_have_text("h264")
    page.keyboard.press("Escape")
    expect(page.get_by_label("Play h264")).to_be_focused()
    expect(page).to_have_url("/?q=bars")
    page.keyboard.press("/")
    expect(page.locator("#q")).to_be_focused()
    page.go_back()
    expect(page.locator(".welcome")).to_be_visible()


@pytest.mark.parametrize("name", ["prores", "hevc", "mpeg2"])
def test_what_browsers_cannot_play_is_converted(visit, client, ids, name):
    page = visit(client, f"?play={ids[name]}&t=4.4")
    assert playing(page) == pytest.approx(4.4, abs=0.001)
    play_to_the_end(page)
    assert page.evaluate("document.querySelector('video').webkitAudioDecodedByteCount") > 0


def test_converted_video_seeks_and_plays_across_parts_to_its_end(visit, client, ids):
    page = visit(client, f"?play={ids['mpeg4']}&t=12")
    assert playing(page, 500) == 12
    strip = page.locator("#viewer .timeline")
    strip.click(position={"x": strip.bounding_box()["width"] / 10, "y": 10})
    assert playing(page, 500) == pytest.approx(2, abs=0.11)
    play_to_the_end(page)
    assert page.evaluate("document.querySelector('video').currentTime") == pytest.approx(20, abs=0.05)


def test_a_video_and_its_clip_play_at_an_odd_size(visit, serve, tmp_path, tiny_model):
    with av.open(tmp_path / "a.mkv", "w") as output:
        stream = output.add_stream("ffv1", RATE, width=321, height=241)
        for frame in [*map(av.VideoFrame.from_image, COLOURS[:1] * RATE), None]:
            output.mux(stream.encode(frame))
    (index := reelseek.Index(tmp_path / "index")).add(tmp_path / "a.mkv", model=tiny_model)
    client = serve(index)
    id = client.get("/api/videos").json()["videos"][0]["id"]
    page = visit(client, f"?play={id}&t=0")
    clip = client.get(f"/api/videos/{id}/clip?start_s=0&end_s=1").content
    page.route("**/clip.mp4", lambda route: route.fulfill(body=clip, content_type="video/mp4"))
    for source in (None, "/clip.mp4"):
        if source:
            page.evaluate("(src) => Object.assign(document.querySelector('video'), { src }).play()", source)
        assert min(page.wait_for_function(ON_SCREEN).json_value()[1]) > 240
    assert page.locator("video").evaluate("(video) => [video.videoWidth, video.videoHeight]") == [321, 241]


def test_a_file_that_the_browser_refuses_after_all_is_converted(visit, client, ids):
    page = visit(client)
    page.route("**/media?*", lambda route: route.fulfill(body="not what it can play", content_type="video/mp4"))
    page.goto(f"/?play={ids['h264']}&t=7")
    assert playing(page) == 7


def test_a_video_on_s3_plays(visit, serve, s3, prefix, tmp_path, tiny_model):
    s3.put(f"{prefix}/a.mp4", write_counting(tmp_path / "a.mp4").read_bytes())
    (index := reelseek.Index(tmp_path / "index")).add(prefix, model=tiny_model)
    client = serve(index)
    assert playing(visit(client, f"?play={client.get('/api/videos').json()['videos'][0]['id']}&t=4")) == 4


def test_a_result_can_be_downloaded_explained_and_searched_with(visit, client, library, ids):
    page, (hit,) = visit(client, "?q=bars&name=h264"), library.search("bars", where="video_id = 'h264'")
    with page.expect_download() as download:
        page.get_by_label("Download the clip").click()
    assert download.value.suggested_filename.startswith("h264-")
    assert numbers_in(str(download.value.path()))[0] == int(hit.moments[0].start_s * RATE)
    page.get_by_label("Explain this match").click()
    expect(page.locator(".explanation")).to_contain_text(f"Score {hit.score:.3f}")
    expect(page.locator(".explanation canvas")).to_have_count(
        2 * len(library.explain("bars", "h264").windows[0].levels)
    )
    page.get_by_role("button", name="More like this frame").click()
    expect(page.locator("#example img")).to_be_visible()
    expect(page.locator("#viewer")).to_be_hidden()
    assert state(page).keys() == {"like", "at", "name"} and state(page)["like"] == ids["h264"]


def test_an_image_is_chosen_or_pasted_and_its_search_shared(visit, client, picture):
    page = visit(client)
    expected = [hit["video_id"] for hit in client.post("/api/search", content=picture).json()["results"]]
    page.set_input_files("#file", {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": picture})
    expect(page.locator(".card .score")).to_have_count(7)
    expect(titles(page)).to_have_text(expected)
    expect(titles(visit(client, f"?{urlsplit(address := page.url).query}"))).to_have_text(expected)
    paste = """(bytes) => {
      const clipboardData = new DataTransfer();
      clipboardData.items.add(new File([new Uint8Array(bytes)], "a.jpg"));
      document.body.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
    }"""
    page.get_by_label("Remove the example").click()
    page.evaluate(paste, [1, 2, 3])
    expect(page.locator("#toast")).to_contain_text("Not an image")
    page.evaluate(paste, list(picture))
    expect(page).to_have_url(address)


def test_filters_and_users_text_stay_text(visit, client, markup):
    page = visit(client)
    page.get_by_role("button", name="Filters").click()
    page.get_by_label("Column").select_option("camera")
    page.get_by_label("equals").fill(markup)
    page.locator("#q").fill(markup)
    page.get_by_role("button", name="Apply").click()
    page.reload()
    expect(titles(page)).to_have_text([markup])
    expect(page.locator("#q")).to_have_value(markup)
    page.locator(".poster").click()
    expect(page.locator(".facts")).to_contain_text(f"camera: {markup}")
    page.goto("/?view=status")
    expect(page.get_by_label("Failures")).to_contain_text("<b>broken.mp4not a video")
    expect(page.get_by_label("Videos").locator("tbody tr")).to_have_count(7)
    expect(page.locator("main img, main b")).to_have_count(0)


def test_loading_empty_offline_and_error_states(visit, client):
    page, held = visit(client, "?q=bars&min_height=4000"), []
    expect(page.locator(".notice")).to_contain_text("No video passes the filters")
    page.route("**/api/search*", lambda route: held.append(route))
    with page.expect_request("**/api/search*"):
        page.get_by_role("button", name="Clear the filters").click()
    expect(page.locator(".skeleton").first).to_be_visible()
    held[0].abort()
    expect(page.locator(".notice")).to_contain_text("The server does not answer")
    page.unroute("**/api/search*")
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_label("Play gone")).to_contain_text("Video offline")
    page.get_by_label("Play gone").click()
    expect(page.locator(".stage")).to_contain_text("This video is offline")
    page.goto("/?play=1-unknown")
    expect(page.locator("#viewer")).to_contain_text("not in the index")


def test_more_results_pages_of_status_and_thumbnails_that_never_come(visit, serve, tmp_path, tiny_model):
    for seed in range(30):
        write_video(tmp_path / "videos" / f"{seed:02d}.mp4", seconds=1, rate=2, seed=seed)
    (index := reelseek.Index(tmp_path / "index")).add(tmp_path / "videos", model=tiny_model)
    page, held = visit(serve(index), "?view=status"), []
    page.get_by_label("Next videos").click()
    expect(page.locator("button.link")).to_have_text([str(number) for number in range(25, 30)])
    page.route("**/thumbnail*", lambda route: held.append(route))
    with page.expect_request("**/thumbnail*"):
        page.locator("#q").fill("noise")
        page.keyboard.press("Enter")
    expect(page.locator(".card .chart")).to_have_count(24)
    assert len(held) <= 3
    page.get_by_role("button", name="Show more").click()
    expect(titles(page)).to_have_count(30)
    index.remove(tmp_path / "videos")
    page.get_by_role("link", name="Reelseek").click()
    expect(page.locator(".notice")).to_contain_text("The index holds no videos")


def test_a_phone_in_dark_mode(visit, client):
    phone = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True, "color_scheme": "dark"}
    page = visit(client, "?view=status", **phone)
    for address, last in (("?view=status", "table"), ("?q=bars", ".chart")):
        page.goto(f"/{address}")
        page.get_by_role("button", name="Filters").tap()
        expect(page.locator(last).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    background = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 40
    page.get_by_label("Play mpeg4").tap()
    playing(page, 500)
    assert page.locator("video").bounding_box()["width"] == 360


def test_a_token_is_asked_for_or_taken_from_the_link(visit, serve, library):
    client = serve(library, access := Access.of("0.0.0.0", "0.0.0.0", [], None))
    page = visit(client, "?q=bars")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("not this server")
    page.get_by_label("Token").fill(access.token)
    page.keyboard.press("Enter")
    expect(titles(page)).to_have_count(7)
    page = visit(client, f"?q=bars#token={access.token}")
    page.get_by_label("Play h264").click()
    playing(page)
    assert access.token not in page.url


def test_the_slider_needs_no_new_model_run(visit, serve, index, release, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("REELSEEK_PRECISION", "float32")
    client = serve(index, ground=release, ground_top=2)
    page, asked = visit(client, "?q=dog"), []
    with page.expect_response(lambda response: "ground=true" in response.url, timeout=120_000) as response:
        page.get_by_label("Ground the best videos").click()
    confidences = [moment["confidence"] for hit in response.value.json()["results"][:2] for moment in hit["moments"]]
    expect(page.locator(".moment b")).to_have_text([f"{confidence:.2f}" for confidence in confidences])
    expect(page.locator(".verdict")).to_have_text(["Not grounded"])
    page.on("request", lambda request: "/search" in request.url and asked.append(request.url))
    threshold = round((min(confidences) + max(confidences)) / 2, 2)
    page.get_by_label("Least confidence").fill(f"{threshold:g}")
    kept = [confidence for confidence in confidences if confidence >= threshold]
    expect(page.locator(".moment b")).to_have_text([f"{confidence:.2f}" for confidence in kept])
    assert 0 < len(kept) < len(confidences) and float(state(page)["threshold"]) == threshold
    page.get_by_label("Least confidence").fill("1")
    expect(page.get_by_text("Below the threshold")).to_have_count(2)
    assert not asked
    strict = client.get("/api/search", params={"q": "dog", "ground": True, "threshold": threshold}).json()["results"]
    assert [m["confidence"] for hit in strict for m in hit["moments"] if m["confidence"]] == pytest.approx(kept)
