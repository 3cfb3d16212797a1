"""A script in the panel: stepping it, the files that a call has changed, and going back."""

from playwright.sync_api import expect

from tests.scripts.kit import LOOP, PREAMBLE, SHELL


def test_a_calls_changes_to_the_folder_are_shown(show, tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    (tmp_path / "agent.py").write_text(PREAMBLE + SHELL)
    (tmp_path / "notes.txt").write_text("kept\nold\n")
    user = show(f"""
script = Script({str(tmp_path / "agent.py")!r}, env={{"OPENAI_BASE_URL": "http://127.0.0.1:9"}})
sim = Simulator(script)
sim.step()
sim.answer(call("shell", command="printf 'kept\\\\n<b>new</b>\\\\n' > notes.txt; rm loop.py"))
sim""")
    user.step()
    user.rows.last.click()
    notes = user.group("notes.txt (changed)")
    expect(notes.locator(".as-removed")).to_have_text("-old")
    expect(notes.locator(".as-added")).to_have_text("+<b>new</b>")
    expect(user.group("loop.py (removed)")).to_be_visible()
    user.press("Back")
    user.is_at(1, of=2)
    user.step()
    expect(user.rows).to_have_count(3)
