import errno
import struct
import zlib

import av
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

import undive
from support import SHARED, difference, needs_shared, psnr, python, read
from undive.media.photos import Photo, read_photo, read_record, write_photo

pillow_heif.register_heif_opener()
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
GPS, DETAILS, TAKEN = 0x8825, 0x8769, 0x9003


def exif(orientation=6):
    tags = Image.Exif()
    tags.update({0x0112: orientation, 0x010F: "Housing Co", GPS: {1: "N", 2: (27.0, 15.0, 0.0)}})
    tags[DETAILS] = {TAKEN: "2024:05:06 07:08:09"}
    return tags.tobytes()


def shown(path):
    return np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))


@pytest.mark.parametrize("output", [".jpg", ".png", ".tif", ".webp", ".HIF", ".avif"])
@pytest.mark.parametrize("suffix", [".JPG", ".png", ".tiff", ".webp", ".heic", ".avif"])
def test_tags_profile_and_orientation_are_kept(suffix, output, picture, tmp_path):
    Image.fromarray(picture).save(source := tmp_path / f"in{suffix}", exif=exif(), icc_profile=PROFILE)
    result = tmp_path / f"out{output}"
    assert write_photo(result, read_photo(source)) == []
    with Image.open(result) as image:
        tags = image.getexif()
        assert (tags[0x010F], tags.get_ifd(GPS)[2][0], image.info["icc_profile"]) == ("Housing Co", 27, PROFILE)
        assert tags.get_ifd(DETAILS)[TAKEN] == "2024:05:06 07:08:09"
    assert shown(result).shape == (160, 96, 3) and psnr(shown(result), shown(source)) > 32


@pytest.mark.parametrize(
    ("mode", "suffix", "kept"),
    [
        ("RGBA", ".png", "RGBA"),
        ("RGBA", ".tif", "RGBA"),
        ("RGBA", ".webp", "RGBA"),
        ("LA", ".png", "LA"),
        ("L", ".jpg", "L"),
        ("L", ".tif", "L"),
        ("1", ".png", "L"),
        ("P", ".png", "RGB"),
        ("CMYK", ".jpg", "RGB"),
        ("CMYK", ".tif", "RGB"),
        ("RGB", ".bmp", "RGB"),
    ],
)
def test_every_mode_works(mode, suffix, kept, picture, tmp_path):
    image = Image.fromarray(picture).convert(mode)
    if "A" in mode:
        image.putalpha(Image.linear_gradient("L").resize(image.size))
    image.save(source := tmp_path / f"in{suffix}")
    result, direct = Image.open(undive.enhance_image(source)), undive.enhance(Image.open(source))
    assert result.mode == direct.mode == kept
    assert psnr(result, direct) > 24 and (mode == "1" or psnr(result.convert("RGB"), image.convert("RGB")) < 35)
    assert "A" not in mode or result.getchannel("A").tobytes() == image.getchannel("A").tobytes()


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("order", ["<", ">"])
def test_sixteen_bits_survive_tiff_and_png(channels, order, tmp_path):
    pixels = np.random.default_rng(0).integers(65536, size=(20, 31, channels), dtype=np.uint16).squeeze()
    kind = {"photometric": "rgb"} if channels > 1 else {}
    tifffile.imwrite(tmp_path / "a.tif", pixels, byteorder=order, iccprofile=PROFILE, **kind)
    png = undive.enhance_image(tmp_path / "a.tif", tmp_path / "b.png", strength=0)
    assert difference(read(png, {1: "gray16le", 3: "rgb48le", 4: "rgba64le"}[channels])[0], pixels).max() <= 1
    for source in png, tmp_path / "a.tif":
        result = undive.enhance_image(source, tmp_path / "c.tif", strength=0, overwrite=True)
        assert difference(tifffile.imread(result), pixels).max() <= 1
        assert Image.open(result).info["icc_profile"] == PROFILE


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".heic", ".avif", ".bmp"])
def test_a_record_replaces_only_an_earlier_record(suffix, picture, tmp_path):
    path, record = tmp_path / f"a{suffix}", """undive <a & 'b'> "c" \\1 %s"""
    packet = b'<rdf:RDF><rdf:Description rdf:about="" xmp:Rating="5"/></rdf:RDF>'
    write_photo(path, Photo(picture, tags={"xmp": packet}))
    assert read_record(path) == read_record(tmp_path / "absent.jpg") == ""
    for text in "earlier", record:
        write_photo(path, read_photo(path), text)
        assert read_record(path) == text
    data = path.read_bytes()
    assert data.count(b"xmlns:undive") == 1 and (suffix == ".bmp" or b'xmp:Rating="5"' in data)
    path.write_bytes(data[:-300])
    assert read_record(path) == ""
    path.write_bytes(data[: len(data) * 4 // 5])
    with pytest.raises(undive.MediaError):
        read_photo(path)


def test_a_deep_turned_tiff_stays_upright(picture, tmp_path):
    write_photo(tmp_path / "a.tif", Photo(picture.astype(np.uint16) * 257, tags={"exif": exif()}))
    assert difference(shown(undive.enhance_image(tmp_path / "a.tif", strength=0)), np.rot90(picture, -1)).max() <= 1


def test_a_deep_heic_stays_deep(picture, tmp_path):
    pillow_heif.from_bytes("RGB;16", (160, 96), (picture.astype(np.uint16) * 257).tobytes()).save(tmp_path / "a.heic")
    result = undive.enhance_image(tmp_path / "a.heic", strength=0)
    assert pillow_heif.open_heif(result).info["bit_depth"] == 10
    assert psnr(shown(result), shown(tmp_path / "a.heic")) > 34


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    "layout",
    [
        {"tile": (32, 48), "compression": "zlib"},
        {"bigtiff": True, "compression": "lzw", "predictor": True},
        {"bigtiff": True, "byteorder": ">", "rowsperstrip": 7},
        {"planarconfig": "separate", "compression": "zstd"},
    ],
)
def test_every_tiff_layout_is_read(layout, kind, tmp_path):
    pixels = np.random.default_rng(0).integers(np.iinfo(kind).max, size=(300, 410, 3), dtype=kind)
    stored = np.moveaxis(pixels, 2, 0) if "planarconfig" in layout else pixels
    tags = [(0x010F, "s", 0, "Housing Co"), (0x0112, "H", 1, 6), (33550, "d", 3, (0.1, 0.1, 0.0))]
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", resolution=(300, 300), extratags=tags, **layout)
    assert write_photo(tmp_path / "b.tif", read_photo(tmp_path / "a.tif")) == []
    with tifffile.TiffFile(tmp_path / "b.tif") as result:
        assert (result.asarray() == pixels).all()
        assert [result.pages[0].tags.valueof(code) for code, *_ in tags] == [value for *_, value in tags]
        assert result.pages[0].resolution == (300, 300)


def test_a_tiffs_extra_samples_are_understood(tmp_path):
    pixels = np.full((8, 8, 4), (50, 25, 0, 51), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=["assocalpha"])
    assert read_photo(tmp_path / "a.tif").channels()[0, 0].tolist() == [250, 125, 0, 51]
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=["unspecified"])
    assert write_photo(tmp_path / "b.tif", read_photo(tmp_path / "a.tif")) == ["extra channels"]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("bits", [8, 10, 12])
def test_an_avif_keeps_its_depth_and_channels(bits, channels, picture, tmp_path):
    pixels = np.dstack([picture, picture[..., 1]])[..., -channels:].squeeze()
    pixels = np.ascontiguousarray(pixels if bits == 8 else pixels.astype(np.uint16) << (bits - 8))
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(pixels, 95, speed=10, bitspersample=bits))
    assert write_photo(tmp_path / "b.avif", read_photo(tmp_path / "a.avif"), "record") == []
    result = imagecodecs.avif_decode((tmp_path / "b.avif").read_bytes())
    assert result.shape == pixels.shape and difference(result, pixels).mean() < 2**bits / 50


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_avif_is_shown_the_same_way_up(orientation, picture, tmp_path):
    Image.fromarray(picture).save(tmp_path / "a.png", exif=exif(orientation))
    write_photo(tmp_path / "b.avif", read_photo(tmp_path / "a.png"))
    assert psnr(shown(tmp_path / "b.avif"), shown(tmp_path / "a.png")) > 32


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".heic", ".avif", ".bmp"])
def test_a_disk_that_fills_at_the_last_byte_is_an_error(suffix, picture, tmp_path):
    resource, path = pytest.importorskip("resource"), tmp_path / f"a{suffix}"
    write_photo(path, Photo(picture))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError) as raised:
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size - 1, limits[1]))
            write_photo(path, Photo(picture))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG


@pytest.mark.parametrize("name", ["a.CR3", "a.dng", "a.orf"])
def test_a_raw_photo_gets_advice(name, picture, tmp_path, command):
    Image.fromarray(picture).save(tmp_path / name, "TIFF")  # as with most raw files, a preview would decode
    status, _, errors = command("enhance", tmp_path / name)
    assert status == 1 and "raw photos are not supported" in errors[0] and "TIFF" in errors[0]


def test_a_jpeg_loads_no_other_codec(picture, tmp_path):
    Image.fromarray(picture).save(tmp_path / "a.jpg")
    program = "import sys, undive; undive.enhance_image(sys.argv[1]); print(*sys.modules)"
    assert not {"av", "tifffile", "imagecodecs", "pillow_heif"} & {*python("-c", program, tmp_path / "a.jpg").split()}


@needs_shared
@pytest.mark.parametrize(
    "name", ["android_ultrahdr.jpg", "exif_orientation6.jpg", "iphone.heic", "rgb16.png", "rgb16.tiff"]
)
def test_real_photos(name, tmp_path):
    source = SHARED / "data/camera" / name
    result = undive.enhance_image(source, tmp_path, strength=0)
    before, after = Image.open(source), Image.open(result)
    assert psnr(shown(result), shown(source)) > 36
    assert after.info.get("icc_profile") == before.info.get("icc_profile")
    assert after.getexif().get_ifd(GPS) == before.getexif().get_ifd(GPS)
    assert b"hdrgm" not in result.read_bytes()
    if "16" in name:
        assert av.open(result).streams.video[0].codec_context.format.components[0].bits == 16


def test_faulty_photos_are_refused(picture, tmp_path):
    image = Image.fromarray(picture)
    image.save(tmp_path / "pages.tif", save_all=True, append_images=[image])
    image.save(cut := tmp_path / "cut.jpg")
    cut.write_bytes(cut.read_bytes()[:2000])
    image.save(huge := tmp_path / "huge.png")
    header = b"IHDR" + struct.pack(">2I5B", 13_000, 13_000, 8, 2, 0, 0, 0)
    huge.write_bytes(huge.read_bytes()[:12] + header + zlib.crc32(header).to_bytes(4) + huge.read_bytes()[33:])
    for name, said in ("pages.tif", "2 pictures"), ("cut.jpg", "truncated"), ("huge.png", "150 megapixels"):
        with pytest.raises(undive.MediaError, match=said):
            undive.enhance_image(tmp_path / name)
    assert len(list(tmp_path.iterdir())) == 3


def test_lost_transparency_is_named(picture, tmp_path, command):
    assert write_photo(tmp_path / "opaque.jpg", Photo(picture, np.full_like(picture[..., 0], 255))) == []
    Image.fromarray(np.dstack([picture, picture[..., 0]])).save(tmp_path / "a.png")
    status, _, errors = command("enhance", tmp_path / "a.png", "-o", tmp_path / "a.jpg")
    assert status == 0 and "transparency" in errors[0]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_compare_shows_the_input_on_the_left(orientation, picture, tmp_path):
    Image.fromarray(picture).save(source := tmp_path / "a.png", exif=exif(orientation))
    left, right = np.split(shown(undive.enhance_image(source, compare=True)), 2, 1)
    assert (left == shown(source)).all() and (right == shown(undive.enhance_image(source))).all()


@pytest.mark.parametrize(
    ("kind", "peak"), [("u1", 255), ("u2", 65535), (">u2", 65535), ("f2", 1), ("f4", 1), ("f8", 1)]
)
def test_arrays_come_back_in_kind(kind, peak, picture):
    array = np.repeat((picture * (peak / 255)).astype(kind), 2, 1)[:, ::2]
    array.flags.writeable = False
    result = undive.enhance(array)
    assert result.dtype == array.dtype
    assert difference(result.astype(float) * 255 / peak, undive.enhance(picture)).max() < 2


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (np.zeros((4, 4), np.uint8), r"\(4, 4\)"),
        (np.zeros((3, 8, 8), np.uint8), r"\(3, 8, 8\)"),
        (np.zeros((0, 4, 3), np.uint8), r"\(0, 4, 3\)"),
        (np.zeros((4, 4, 3), np.int64), "int64"),
        (np.full((4, 4, 3), 200.0), "200"),
        (np.full((4, 4, 3), np.nan), "NaN"),
        ("photo.jpg", "str"),
    ],
)
def test_bad_arrays_are_named(value, said):
    with pytest.raises(ValueError, match=said):
        undive.enhance(value)
