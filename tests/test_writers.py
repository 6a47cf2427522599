import base64
import io
import json
import re
import shutil
from dataclasses import replace

import pypdfium2
import pytest
from conftest import run
from markdown_it import MarkdownIt
from PIL import ExifTags, Image

import vstory
from vstory import Panel, Picture, Story, VstoryError
from vstory.files import SAMPLE

TRICKY = '1. <script>alert(1)</script> *Zoë* & #read("x") $y$ [a](b) Привет'


@pytest.fixture
def story(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "SecretCamera"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    photo = tmp_path / "my photo (1).jpg"
    Image.open(SAMPLE / "1.png").convert("RGB").resize((900, 1400)).save(photo, exif=exif, comment="SecretCamera")
    panels = [Panel(TRICKY, Picture(photo)), Panel("It ran.", Picture(SAMPLE / "2.png"))]
    return Story([*panels, Panel("It slept.", Picture(pixels=Image.open(SAMPLE / "5.png")))], title="<b>Fox</b>")


def pdf_pages(source):
    return [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(source)]


def test_embedded_pictures_carry_no_metadata(story, tmp_path):
    for name in ("a.html", "a.pdf", "a.png"):
        vstory.save(story, tmp_path / name)
        assert b"SecretCamera" not in (tmp_path / name).read_bytes()
    embedded = [
        base64.b64decode(data) for data in re.findall(r'base64,([^"]+)"', (tmp_path / "a.html").read_text("utf-8"))
    ]
    assert len(embedded) == 3
    assert not any(Image.open(io.BytesIO(jpeg)).getexif() or b"Secret" in jpeg for jpeg in embedded)


def test_a_pdf_has_a_cover_and_a_page_a_picture_and_loses_no_long_text(story, tmp_path):
    vstory.save(story, tmp_path / "a.pdf")
    pages = pdf_pages(tmp_path / "a.pdf")
    assert len(pages) == 4 and "<b>Fox</b>" in pages[0] and TRICKY in " ".join(pages[1].split())
    vstory.save(Story([replace(story.panels[0], text="word " * 2000)]), tmp_path / "long.pdf")
    assert "".join(pdf_pages(tmp_path / "long.pdf")).count("word") == 2000


def test_each_page_of_a_pdf_shows_its_own_picture(tmp_path):
    colours = [(20 * n, 255 - 20 * n, 90) for n in range(12)]
    pictures = [Picture(pixels=Image.new("RGB", (300 + 10 * n, 200), colour)) for n, colour in enumerate(colours)]
    vstory.save(Story([Panel("stand-in 3.", picture) for picture in pictures]), tmp_path / "a.pdf")
    for page, colour in zip(pypdfium2.PdfDocument(tmp_path / "a.pdf"), colours, strict=True):
        assert page.render(0.2).to_pil().getpixel((84, 45)) == pytest.approx(colour, abs=4)


def test_a_letter_that_no_font_has_is_refused_rather_than_drawn_as_a_box(story, tmp_path):
    with pytest.raises(VstoryError, match="font"):
        vstory.save(replace(story, title="\U0003fff0"), tmp_path / "a.png")
    assert not list(tmp_path.glob("*.png"))


def test_a_strip_has_its_pictures_in_a_row(story, tmp_path):
    vstory.save(story, tmp_path / "a.png")
    strip = Image.open(tmp_path / "a.png")
    assert strip.width > 2 * strip.height > 800


def test_markdown_and_text_keep_text_as_text(story, tmp_path):
    vstory.save(story, tmp_path / "a.md")
    page = MarkdownIt().render((tmp_path / "a.md").read_text("utf-8"))
    assert set(re.findall(r"<(\w+)", page)) == {"h1", "p", "img"} and "*Zoë*" in page
    assert 'src="my%20photo%20%281%29.jpg"' in page
    vstory.save(story, tmp_path / "a.txt")
    assert (tmp_path / "a.txt").read_text("utf-8") == f"<b>Fox</b>\n\n{story}\n"


def test_nothing_is_overwritten_without_force_and_pictures_never(panels):
    book = panels / "book.txt"
    book.write_text("mine")
    assert run("narrate", panels, "-o", book).refused("book.txt", "--force")
    assert book.read_text() == "mine"
    assert run("narrate", panels, "-o", book, "--force").out == book.read_text()
    assert run("narrate", panels, "-o", panels / "1.png", "--force").refused("1.png", "own pictures")
    assert run("narrate", panels, "-o", panels / "book.doc").refused("book.doc", ".html")


def test_a_strip_saved_among_the_pictures_is_not_taken_for_one(panels):
    first = run("narrate", panels, "-o", panels / "strip.png")
    assert run("narrate", panels, "-o", panels / "strip.png", "--force").lines == first.lines


def test_a_failed_write_leaves_the_old_file_and_no_draft(story, tmp_path):
    vstory.save(story, tmp_path / "a.html")
    before = (tmp_path / "a.html").read_bytes()
    story.panels[0].image.unlink()
    with pytest.raises(VstoryError, match="my photo"):
        vstory.save(story, tmp_path / "a.html", force=True)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"a.html": before}


def test_sidecars_are_written_beside_each_picture(panels):
    Image.open(panels / "5.png").convert("RGB").save(panels / "5.jpg")
    told = json.loads(run("narrate", panels, "--sidecar", "--json").out)["panels"]
    files = ["1.txt", "2.txt", "3.txt", "4.txt", "5.jpg.txt", "5.png.txt"]
    assert [(panels / name).read_text().strip() for name in files] == [panel["text"] for panel in told]
    assert run("narrate", panels, "--sidecar").refused("1.txt", "--force")


SPEECH = """
window.spoken = [];
window.SpeechSynthesisUtterance = function (text) { this.text = text; };
Object.defineProperty(window, "speechSynthesis", { value: {
  getVoices: () => [{ lang: "en-US", localService: false, default: true }, { lang: "en-GB", localService: true }],
  speak(utterance) { spoken.push([utterance.text, utterance.voice.localService]); setTimeout(utterance.onend); },
  cancel() { window.finished = true; },
} });
"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_book_in_a_browser(story, tmp_path):
    from playwright.sync_api import sync_playwright

    vstory.save(story, tmp_path / "book.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 360, "height": 700})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.add_init_script(SPEECH)  # a headless browser has no voices
        page.goto((tmp_path / "book.html").as_uri())
        assert page.locator("figcaption").all_text_contents() == [panel.text for panel in story.panels]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        page.click("button")
        page.wait_for_function("() => window.finished")
        assert page.evaluate("spoken") == [[text, True] for text in (story.title, *str(story).splitlines())]
        for landscape in (False, True):
            assert len(pdf_pages(page.pdf(landscape=landscape))) == 3
