"""A panel as a person uses it: by the roles and labels of its controls."""

import re

from playwright.sync_api import expect


class User:
    def __init__(self, panel):
        self.panel = panel
        self.status = panel.get_by_role("status", name="Status")
        self.reason = panel.get_by_role("note", name="Reason")
        self.alert = panel.get_by_role("alert")
        self.rows = panel.get_by_role("listbox", name="Events").get_by_role("option")
        self.messages = panel.get_by_role("region", name="Conversation")
        self.cards = panel.locator(".as-card")
        self.scrubber = panel.get_by_role("slider", name="Position in the run")
        self.drawer = panel.get_by_role("tabpanel")

    def button(self, name, inside=None):
        return (inside or self.panel).get_by_role("button", name=name, exact=True)

    def press(self, name, inside=None):
        self.button(name, inside).click()

    def field(self, label):
        return self.panel.get_by_label(label, exact=True)

    def group(self, name):
        return self.panel.get_by_role("group", name=name, exact=True)

    def row(self, step, label):
        """The row of a step whose label, such as "call" or "real tool", is this."""
        return self.rows.filter(has_text=re.compile(rf"^{step}\W{label}"))

    def open_tab(self, name):
        self.panel.get_by_role("tab", name=name).click()

    def sees(self, status):
        expect(self.status).to_have_text(status)

    def is_at(self, taken, of=None):
        place = re.compile(f"^{taken} of {of or taken} steps?$")
        expect(self.scrubber).to_have_attribute("aria-valuetext", place)

    def say(self, text):
        self.field("Message").fill(text)
        self.press("Send")
        expect(self.field("Message")).to_have_value("")

    def step(self, times=1):
        # Found once, as finding by role is slow in a page as large as JupyterLab's.
        button, scrubber = self.button("Step").element_handle(), self.scrubber.element_handle()
        for _ in range(times):
            taken = scrubber.input_value()
            button.click()
            moved = "([scrubber, taken]) => scrubber.value !== taken"
            self.panel.page.wait_for_function(moved, arg=[scrubber, taken])

    def mock(self, tool, name):
        return self.group(f"Tool {tool}").get_by_role("radio", name=name)

    def choose(self, tool, name):
        """Switch a mock, and wait until the kernel has said so."""
        answer = self.group(f"Tool {tool}").locator(".as-answer")
        before = answer.text_content()
        self.mock(tool, name).check()
        expect(answer).not_to_have_text(before)

    def define_mock(self, tool, text, *, name=None, fails=False):
        self.group(f"Tool {tool}").get_by_role("button", name="mock for").click()
        if name is not None:
            self.field("Mock name").fill(name)
        self.field("Mock kind").select_option("error" if fails else "value")
        self.field("Mock result").fill(text)
        self.press("Save mock")
        expect(self.field("Mock result")).to_have_count(0)

    def upload(self, name, content):
        with self.panel.page.expect_file_chooser() as chooser:
            self.press("Open transcript")
        chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": content})

    def download(self, button):
        with self.panel.page.expect_download() as download:
            self.press(button)
        return download.value.path()
