import io
import zipfile

import numpy as np
import pillow_heif
import pytest
from conftest import run
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageDraw

from vstory import Picture, VstoryError
from vstory.files import SAMPLE
from vstory.pictures import Layout, archives, decode, find_pictures, fingerprint

FOX = Image.open(SAMPLE / "2.png").convert("RGB")


def difference(first, second):
    return np.abs(np.asarray(first, dtype=float) - np.asarray(second.convert("RGB"), dtype=float)).mean()


def names(source, **layout):
    return [picture.name for picture in find_pictures(source, Layout(**layout))]


@pytest.mark.parametrize("suffix", ["JPG", "jpeg", "Png", "webp", "gif", "bmp", "tif", "TIFF", "avif", "HEIC"])
def test_every_format_is_found_and_decoded(tmp_path, suffix):
    path = tmp_path / f"fox.{suffix}"
    (pillow_heif.from_pillow(FOX) if suffix == "HEIC" else FOX).save(path)
    (picture,) = find_pictures(tmp_path)
    assert difference(decode(picture), FOX) < 3


def test_numbers_sort_as_numbers_and_clutter_is_ignored(tmp_path):
    for name in ["10.png", "2.png", "1.PNG", "._1.png", ".hidden.png", "notes.txt", "Thumbs.db", "B.png", "a.png"]:
        (tmp_path / name).touch()
    (tmp_path / "folder.png").mkdir()
    assert names(tmp_path) == ["1.PNG", "2.png", "10.png", "a.png", "B.png"]
    assert names([tmp_path / "10.png", tmp_path / "2.png"]) == ["10.png", "2.png"]


def test_date_order_follows_capture_time_with_undated_pictures_last(tmp_path):
    for name, time in {"a.jpg": None, "b.jpg": "2024:05:01 10:00:00", "c.jpg": "2023:12:31 23:59:59"}.items():
        exif = Image.Exif()
        if time:
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = time
        FOX.save(tmp_path / name, exif=exif)
    assert names(tmp_path, sort="date") == ["c.jpg", "b.jpg", "a.jpg"]


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
@pytest.mark.parametrize(("orientation", "angle"), [(3, 180), (6, 90), (8, 270)])
def test_exif_rotation_is_applied(tmp_path, suffix, orientation, angle):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    FOX.rotate(angle, expand=True).save(tmp_path / f"a.{suffix}", exif=exif)
    assert difference(decode(Picture(tmp_path / f"a.{suffix}")), FOX) < 3


def test_unusual_modes_decode_as_their_clean_copy(tmp_path):
    grey, palette = FOX.convert("L"), FOX.quantize()
    saved = {
        "grey.png": (grey, grey),
        "palette.png": (palette, palette),
        "cmyk.tif": (FOX.convert("CMYK"), FOX),
        "deep.png": (Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), grey),
        "deep.tif": (Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), grey),
        "float.tif": (Image.fromarray(np.asarray(grey).astype(np.float32) / 255), grey),
    }
    for name, (image, clean) in saved.items():
        image.save(tmp_path / name)
        assert difference(decode(Picture(tmp_path / name)), clean) == 0, name


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_white(tmp_path, mode):
    Image.new(mode, (9, 9)).save(tmp_path / "a.png", **({"transparency": 0} if mode == "P" else {}))
    assert decode(Picture(tmp_path / "a.png")).getcolors() == [(81, (255, 255, 255))]


def test_a_fifty_megapixel_photo_is_decoded_small(tmp_path):
    FOX.resize((8192, 6144), Image.Resampling.NEAREST).save(tmp_path / "big.jpg")
    small = decode(Picture(tmp_path / "big.jpg"), 336)
    assert 336 <= small.height < 672
    assert difference(small.resize(FOX.size), FOX) < 3


def test_a_picture_past_the_pixel_limit_is_refused(tmp_path):
    Image.new("1", (17000, 17000)).save(tmp_path / "vast.png")
    assert run("narrate", tmp_path).refused("vast.png", "256 megapixels")


def test_a_fingerprint_follows_content_not_name(tmp_path):
    first, second = Picture(tmp_path / "a.png"), Picture(tmp_path / "b.png")
    FOX.save(first.path)
    FOX.save(second.path)
    assert fingerprint(first) == fingerprint(second)
    FOX.rotate(180).save(second.path)
    assert fingerprint(first) != fingerprint(second)


@given(st.sampled_from(["PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP"]), st.integers(0, 400), st.binary(max_size=6))
def test_damage_gives_a_picture_or_a_message_with_its_name(tmp_path_factory, kind, place, junk):
    file = io.BytesIO()
    FOX.resize((24, 18)).save(file, kind)
    path = tmp_path_factory.mktemp("damaged") / "a.png"
    path.write_bytes(file.getvalue()[:place] + junk + file.getvalue()[place + 8 :])
    try:
        assert decode(Picture(path), 16).mode == "RGB"
    except VstoryError as error:
        assert "a.png" in str(error)


def test_an_archive_is_read_in_place_in_page_order(tmp_path, sample_story):
    with zipfile.ZipFile(tmp_path / "comic.cbz", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in (5, 4, 3, 2, 1):
            archive.write(SAMPLE / f"{number}.png", f"comic/page {number * 4}.png")
        archive.writestr("__MACOSX/comic/._page 4.png", b"junk")
        archive.writestr("ComicInfo.xml", b"<x/>")
    assert run("narrate", tmp_path / "comic.cbz").lines == str(sample_story).splitlines()
    assert [path.name for path in tmp_path.iterdir()] == ["comic.cbz"]


def test_archives_past_their_limits_or_damaged_are_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "many.zip", "w") as archive:
        for number in range(archives.MAX_MEMBERS + 1):
            archive.writestr(f"{number}.png", b"")
    assert run("narrate", tmp_path / "many.zip").refused("many.zip", "20,000")
    with zipfile.ZipFile(tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("1.png", bytes(3 * 2**20))
    monkeypatch.setattr(archives, "MAX_MEMBER_BYTES", 2**21)
    assert run("narrate", tmp_path / "large.zip").refused("large.zip", "1.png", "2 MB")
    for name in ("bad.cbz", "bad.pdf"):
        (tmp_path / name).write_bytes(b"Rar!")
        assert run("narrate", tmp_path / name).refused(name)


def test_a_pdf_gives_a_picture_a_page(tmp_path):
    upside_down = FOX.rotate(180)
    FOX.save(tmp_path / "book.pdf", save_all=True, append_images=[upside_down])
    pages = find_pictures(tmp_path / "book.pdf")
    assert [page.page for page in pages] == [1, 2]
    assert difference(decode(pages[1], 480).resize(FOX.size), upside_down) < 4


PANEL_BOXES = [
    (40, 140, 580, 560),
    (610, 140, 1160, 560),
    (40, 590, 400, 1400),
    (430, 590, 1160, 980),
    (430, 1010, 1160, 1400),
]


def comic_page(paper="white"):
    page = Image.new("RGB", (1200, 1480), paper)
    draw = ImageDraw.Draw(page)
    draw.text((300, 40), "THE LITTLE FOX", fill="gray", font_size=60)
    draw.text((590, 1425), "7", fill="gray", font_size=30)
    for number, (left, top, right, bottom) in enumerate(PANEL_BOXES, start=1):
        page.paste(Image.open(SAMPLE / f"{number}.png").resize((right - left, bottom - top)), (left, top))
        draw.rectangle((left, top, right, bottom), outline="black" if paper != "black" else "white", width=5)
    return page


def with_balloon(page):
    ImageDraw.Draw(page).ellipse((520, 200, 700, 290), fill="white", outline="black", width=4)
    return page


@pytest.mark.parametrize(
    "page",
    [
        comic_page(),
        comic_page("black"),
        comic_page("#efe4c8"),
        with_balloon(comic_page()),
        comic_page().rotate(1.2, fillcolor="white"),
    ],
    ids=["white", "black", "yellowed", "balloon", "leaning"],
)
def test_a_page_splits_at_its_gutters_in_reading_order(tmp_path, page):
    page.save(tmp_path / "page.jpg")
    boxes = [panel.box for panel in find_pictures(tmp_path, Layout(split=True))]
    assert len(boxes) == 5
    assert np.abs(np.array(boxes) - PANEL_BOXES).max() < 20
    manga = [panel.box for panel in find_pictures(tmp_path, Layout(split=True, right_to_left=True))]
    assert manga == [boxes[index] for index in (1, 0, 3, 4, 2)]


def test_a_picture_without_gutters_stays_whole():
    assert find_pictures(SAMPLE, Layout(split=True)) == find_pictures(SAMPLE)
