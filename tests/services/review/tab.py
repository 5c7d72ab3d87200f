"""The review page in a browser, used with mouse and keyboard."""

from playwright.sync_api import expect

_ON_SCREEN = """([x, y]) => {
    const paper = document.querySelector(".paper").getBoundingClientRect();
    return [paper.left + x * paper.width, paper.top + y * paper.height];
}"""
_ROWS = """rows => rows.map(row => [...row.querySelectorAll("td")].map(td => td.textContent))"""
_GLANCE = 750  # milliseconds


class Tab:
    def __init__(self, page, url):
        self.page = page
        self.locator = page.locator
        page.goto(url)
        self.settle()

    def settle(self):
        expect(self.locator("body[aria-busy=false]")).to_be_attached()
        expect(self.locator("#cells:visible .stale")).to_have_count(0)

    def reload(self):
        self.page.reload()
        self.settle()

    @property
    def rows(self):
        return self.locator("#cells:visible tbody tr").evaluate_all(_ROWS)

    def shows(self, rows):
        expect(self.locator("#cells:visible td")).to_have_text([t for row in rows for t in row])
        assert self.rows == rows

    def says(self, selector, text):
        expect(self.locator(selector)).to_contain_text(text)

    def is_at(self, place):
        expect(self.locator("#place")).to_have_text(place)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type(self, text):
        for number, part in enumerate(text.split("\t")):
            self.press(*["Tab"] * bool(number))
            self.page.keyboard.type(part)

    def cell(self, text):
        return self.locator("#cells td").get_by_text(text, exact=True)

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def look(self):
        """For as long as it takes before a table may be accepted."""
        self.settle()
        self.page.wait_for_timeout(_GLANCE)

    def leave(self, key="Alt+a"):
        self.look()
        address = self.page.url
        self.press(key)
        expect(self.page).not_to_have_url(address)
        self.settle()

    def reopen(self, which, name):
        if self.locator("#sidebar").is_hidden():
            self.press("Alt+l")
        self.locator(f"#list-{which}").click()
        link = self.locator("#pages a:not([aria-current])", has_text=name)
        address = link.get_attribute("href")
        link.click()
        expect(self.locator(f"#pages a[aria-current][href='{address}']")).to_be_visible()
        self.settle()

    def on_page(self, x, y):
        """On the screen, from points on an upright Letter page."""
        return self.page.evaluate(_ON_SCREEN, [x / 612, y / 792])

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()

    def middle_of(self, text):
        box = self.cell(text).bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
