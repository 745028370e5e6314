"""Opens pages in headless Chromium, offline, and notes everything that goes wrong in them."""

import os
import shutil
from dataclasses import dataclass, field

import pytest
from playwright.sync_api import Page, sync_playwright

QUIET = ["--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update"]


@dataclass
class Visit:
    page: Page
    errors: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    def check(self):
        """Every chart has marks in it, nothing went wrong, nothing was fetched, and nothing sticks out sideways."""
        empty = self.page.locator(".plot:not(:has(.point, .js-line, .hm image, canvas))")
        assert [plot.get_attribute("aria-label") for plot in empty.all()] == []
        assert self.page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert self.errors == []
        assert self.requests == []
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    names = ("chromium", "chromium-browser", "google-chrome")
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if not program:
        pytest.skip("needs Chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*QUIET, "--enable-unsafe-swiftshader"])

        def open_page(html, width=1200):
            for earlier in browser.contexts:
                earlier.close()
            path = tmp_path_factory.mktemp("page") / "page.html"
            path.write_text(html, "utf-8")
            seen = Visit(browser.new_page(viewport={"width": width, "height": 800}, offline=True))

            def note_request(request):
                if request.url != path.as_uri() and not request.url.startswith(("data:", "blob:")):
                    seen.requests.append(request.url)

            seen.page.on("request", note_request)
            seen.page.on("console", lambda message: message.type == "error" and seen.errors.append(message.text))
            seen.page.on("pageerror", lambda error: seen.errors.append(str(error)))
            seen.page.goto(path.as_uri())
            return seen

        yield open_page
        browser.close()
