"""What lies around a photo's pixels is kept, or named, or removed if it would show the old colours."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from support import SHARED, needs_shared, reef
from undive.media.photos import Photo, read_photo, read_record, write_photo

EXIF, XMP, EXTENDED = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
JPEG_START = b"\xff\xd8\xff"


def jpeg(*segments, size=(160, 96)):
    Image.fromarray(reef(size=size)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()[:2] + b"".join(segments) + file.getvalue()[2:]


def segment(number, contents):
    return bytes([0xFF, 0xE0 + number]) + (len(contents) + 2).to_bytes(2) + contents


def resource(code, contents):
    return b"8BIM" + struct.pack(">HHI", code, 0, len(contents)) + contents + bytes(len(contents) % 2)


def directory(entries, following=0, order="<"):
    rows = b"".join(struct.pack(order + "HHII", *entry) for entry in entries)
    return struct.pack(order + "H", len(entries)) + rows + struct.pack(order + "I", following)


@pytest.fixture
def copy(tmp_path):
    """Read these bytes as a photo and write it: the result's bytes, and what was named as lost."""

    def run(data, suffix=".jpg"):
        (tmp_path / "source").write_bytes(data)
        lost = write_photo(result := tmp_path / f"result{suffix}", read_photo(tmp_path / "source"))
        return result.read_bytes(), lost

    return run


def test_every_segment_that_still_holds_is_kept(copy):
    kept = [
        segment(6, b"GoPro\0settings"),
        segment(4, b"unknown"),
        segment(4, b"and more"),
        segment(1, XMP + b'<x xmpNote:HasExtendedXMP="' + b"A" * 32 + b'"/>'),
        segment(1, EXTENDED + b"A" * 32 + struct.pack(">II", 4, 0) + b"<y/>"),
        segment(13, b"Photoshop 3.0\0" + resource(0x0404, b"caption")),
        b"\xff\xfe\0\x05one\xff\xfe\0\x05two",
    ]
    result, lost = copy(jpeg(*kept))
    assert all(result.count(each) == 1 for each in kept) and lost == []
    result, lost = copy(jpeg(*kept), ".tif")
    assert lost == ["extended XMP", "JPEG comments", "the maker's JPEG segments"]
    assert b"caption" in result and b"HasExtendedXMP" not in result


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize(
    ("maker", "pointers", "emptied"),
    [
        (
            b"OLYMPUS",
            [(0x100, 4, 1, 1), (0x101, 4, 1, 9000), (0x102, 4, 1, 700)],
            [(0x100 + i, 4, 1, 0) for i in range(3)],
        ),
        (b"NIKON", [(0x201, 4, 1, 400), (0x202, 4, 1, 700)], [(0x201, 4, 1, 0), (0x202, 4, 1, 0)]),
        (b"SONY", [(0x2001, 7, 700, 9000)], [(0x2001, 7, 0, 0)]),
        (b"Other", [(0x101, 4, 1, 5), (0x2001, 7, 4, 6)], [(0x101, 4, 1, 5), (0x2001, 7, 4, 6)]),
    ],
)
def test_no_preview_is_left_or_dangles(maker, pointers, emptied, order, copy):
    small, setting = jpeg(size=(16, 10)), (0x3000, 4, 1, 77)
    exif = {"<": b"II*\0\x08\0\0\0", ">": b"MM\0*\0\0\0\x08"}[order] + directory([(0x010F, 2, 8, 26)], 34, order)
    exif += maker.ljust(8, b"\0") + directory([(0x201, 4, 1, 64), (0x202, 4, 1, len(small))], 0, order) + small
    source = jpeg(
        segment(1, EXIF + exif + directory([*pointers, setting], 0, order) + small),
        segment(0, b"JFXX\0\x10" + small),
        segment(2, b"FPXR\0" + small[:100]),
        segment(2, b"FPXR\0" + small[100:]),
        segment(13, b"Photoshop 3.0\0" + resource(0x040C, bytes(28) + small) + resource(0x0404, b"caption")),
        segment(1, XMP + b"<x><xmp:Thumbnails><xmpGImg:image>/9j/</xmpGImg:image></xmp:Thumbnails></x>"),
    )
    result, lost = copy(source + bytes(500) + small)
    assert result.count(JPEG_START) == 1 and b"/9j/" not in result and b"FPXR" not in result and lost == []
    assert directory([*emptied, setting], 0, order) in result and b"caption" in result
    tags = Image.open(io.BytesIO(result)).getexif()
    assert tags[0x010F].startswith(maker.decode()) and not tags.get_ifd(-1)


def test_what_follows_the_picture_is_named(copy):
    pointers = b' hdrgm:Version="1.0"><Container:Directory><li Semantic="GainMap"/></Container:Directory'
    gain_map = jpeg(segment(1, XMP + b'<x hdrgm:Gamma="1"/>'))
    result, lost = copy(jpeg(segment(1, XMP + b'<x xmp:Rating="5"' + pointers + b"></x>")) + gain_map)
    assert Image.open(io.BytesIO(result)).info["xmp"] == b'<x xmp:Rating="5"></x>' and lost == ["the HDR gain map"]
    assert copy(jpeg() + b"\0\0\0\x18ftypmp42")[1] == ["the motion clip"]
    assert copy(jpeg() + b"gyro" * 100)[1] == ["the maker's data after the picture"]
    assert "APP4" in copy(jpeg(segment(4, b"heat" * 100), segment(4, jpeg(size=(16, 10)))))[1][0]
    assert "Content Credentials" in copy(jpeg(segment(11, b"JP\0\1jumdc2pa")))[1][0]

    image = Image.fromarray(reef())
    image.save(pair := io.BytesIO(), "MPO", save_all=True, append_images=[image])
    result, lost = copy(pair.getvalue())
    assert b"MPF\0" not in result and lost == ["further pictures in the file"]


def test_tags_too_long_for_a_segment_are_spread_over_several(picture, tmp_path):
    packet, tags = b"<rdf:RDF>" + b"<a>history</a>" * 10_000 + b"</rdf:RDF>", Image.Exif()
    tags[0x010E] = "a long story " * 6000
    write_photo(path := tmp_path / "a.jpg", Photo(picture, tags={"xmp": packet, "exif": tags.tobytes()}), "x")
    image = Image.open(path)
    parts = [contents.removeprefix(EXTENDED) for _, contents in image.applist if contents.startswith(EXTENDED)]
    assert b"".join(part[40:] for part in parts) == packet and parts[0][:32] in image.info["xmp"]
    assert image.getexif()[0x010E] == tags[0x010E] and read_record(path) == "x"


def test_exif_goes_into_a_tiff_unmoved_and_comes_out_with_its_types(copy, caplog):
    details = [(0x9204, 10, 1, 56), (0xA301, 7, 1, 1)]  # a signed fraction and an undefined byte
    rest = directory(details) + struct.pack("<ii", 1, 3)
    result, _ = copy(jpeg(segment(1, EXIF + b"II*\0\x08\0\0\0" + directory([(0x8769, 4, 1, 26)]) + rest)), ".tif")
    assert result[26:].startswith(rest) and not caplog.records
    again, _ = copy(result, ".tif")
    assert all(struct.pack("<HHI", *entry[:3]) in again for entry in details)
    assert Image.open(io.BytesIO(again)).getexif().get_ifd(0x8769)[0x9204] == pytest.approx(1 / 3)


@pytest.mark.parametrize("suffix", [".tif", ".avif"])
def test_damaged_exif_does_not_spoil_the_result(suffix, copy):
    result, lost = copy(jpeg(segment(1, EXIF + b"II*\0\xff\xff")), suffix)
    assert np.asarray(Image.open(io.BytesIO(result))).shape == (96, 160, 3) and lost == ["EXIF"]


def test_png_chunks_are_kept_or_named(picture, copy):
    chunks, file = PngImagePlugin.PngInfo(), io.BytesIO()
    chunks.add_text("Title", "Wreck")
    chunks.add_text("Comment", "deep " * 50, zip=True)
    chunks.add_itxt("Author", "Zoë", "fr")
    chunks.add(b"cICP", bytes([12, 13, 0, 1]))
    chunks.add(b"gAMA", (45455).to_bytes(4))
    chunks.add(b"prVt", b"private", after_idat=True)
    Image.fromarray(picture).save(file, "PNG", pnginfo=chunks, dpi=(300, 300))
    result, lost = copy(file.getvalue(), ".png")
    assert all(result.count(kind + contents) == 1 for kind, contents, _ in chunks.chunks) and lost == []
    assert np.allclose(Image.open(io.BytesIO(result)).info["dpi"], 300, atol=0.01)
    assert copy(file.getvalue())[1] == ["its colour space, which becomes sRGB", "PNG text and other chunks"]

    chunks.add(b"prVT", b"not safe to copy")
    Image.fromarray(picture).save(file := io.BytesIO(), "PNG", pnginfo=chunks)
    result, lost = copy(file.getvalue(), ".png")
    assert b"prVT" not in result and "prVT" in lost[0]


@needs_shared
def test_a_gopros_own_segment_is_kept(copy):
    source = (SHARED / "data/reported/gopro_hero6.jpg").read_bytes()
    result, lost = copy(source)
    assert Image.open(io.BytesIO(source)).app["APP6"] in result and lost == []
