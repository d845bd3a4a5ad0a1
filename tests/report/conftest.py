import pytest


@pytest.fixture
def opened(chromium):
    """Opens a report, and fails the test on any request, dialog or error from the page."""
    incidents, pages = [], []

    def open_report(path, **options):
        page, address = chromium.new_page(**options), path.resolve().as_uri()
        pages.append(page)
        page.on("request", lambda r: r.url == address or incidents.append(r.url))
        page.on("dialog", lambda dialog: (incidents.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: incidents.append(message.text))
        page.on("pageerror", lambda error: incidents.append(error))
        page.goto(address)
        page.wait_for_selector(".row")
        return page

    yield open_report
    for page in pages:
        page.close()
    assert not incidents
