"""A photo is enhanced as it looks, whatever colour space it is stored in."""

import io
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms

import undive
from support import difference, make_clip, read
from undive.media.photos import Photo, read_photo, write_photo


def fixed(*values):
    return struct.pack(f">{len(values)}i", *(round(value * 65536) for value in values))


def profile(columns, curve):
    tags = {name + b"XYZ": b"XYZ \0\0\0\0" + fixed(*xyz) for name, xyz in zip((b"r", b"g", b"b"), columns, strict=True)}
    tags |= dict.fromkeys([b"rTRC", b"gTRC", b"bTRC"], curve)
    table, contents = len(tags).to_bytes(4), b""
    for name, data in tags.items():
        table += struct.pack(">4sII", name, 132 + 12 * len(tags) + len(contents), len(data))
        contents += data + bytes(-len(data) % 4)
    return (128 + len(table + contents)).to_bytes(4) + SRGB[4:128] + table + contents


def converted(picture, source, target):
    """By LittleCMS."""
    return np.asarray(ImageCms.profileToProfile(Image.fromarray(picture), io.BytesIO(source), io.BytesIO(target)))


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
TABLE = (65535 * np.linspace(0, 1, 1024) ** 1.8).round().astype(">u2").tobytes()
PROFILES = {
    "P3": profile(
        [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)],
        b"para\0\0\0\0\0\3\0\0" + fixed(2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045),
    ),
    "Adobe RGB": profile(
        [(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)],
        b"curv\0\0\0\0\0\0\0\1" + (563).to_bytes(2),
    ),
    "ProPhoto": profile(
        [(0.7977, 0.2880, 0), (0.1352, 0.7119, 0), (0.0313, 0.0001, 0.8249)],
        b"curv\0\0\0\0" + (1024).to_bytes(4) + TABLE,
    ),
}


@pytest.mark.parametrize("space", PROFILES)
def test_a_wide_gamut_copy_comes_out_as_the_srgb_one_does(space, picture, model, tmp_path):
    wide = converted(picture, SRGB, PROFILES[space])
    Image.fromarray(wide).save(source := tmp_path / "a.png", icc_profile=PROFILES[space])
    result = Image.open(undive.enhance_image(source, model=model))
    assert result.info["icc_profile"] == PROFILES[space]
    assert (np.asarray(result) == undive.enhance(Image.open(source), model=model)).all()

    right = converted(undive.enhance(converted(wide, PROFILES[space], SRGB), model=model), SRGB, PROFILES[space])
    error, ignoring_the_profile = difference(result, right), difference(undive.enhance(wide, model=model), right)
    assert error.mean() < min(1.5, ignoring_the_profile.mean() / 3)


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
@pytest.mark.parametrize("space", PROFILES)
def test_no_strength_returns_the_pixels(space, kind, model, tmp_path):
    pixels = (np.iinfo(kind).max * np.random.default_rng(0).random((64, 64, 3)) ** 3).round().astype(kind)
    tifffile.imwrite(tmp_path / "a.tif", pixels, iccprofile=PROFILES[space])
    result = tifffile.imread(undive.enhance_image(tmp_path / "a.tif", strength=0, model=model))
    assert difference(result, pixels).max() <= {np.uint8: 0, np.uint16: 2}[kind]


def test_spaces_that_are_only_named_equal_their_profiles(picture):
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    adobe = {"gamma": 256 / 563, "chromaticity": (0.3127, 0.329, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)}
    for space, tags in ("Adobe RGB", {"exif": exif.tobytes()}), ("Adobe RGB", adobe), ("P3", {"cicp": (12, 13)}):
        shown = Photo(picture, tags=tags).in_srgb().colour
        assert difference(shown, converted(picture, PROFILES[space], SRGB)).mean() < 0.3


@pytest.mark.parametrize(
    "tags", [{}, {"icc_profile": SRGB}, {"icc_profile": SRGB[:200]}, {"cicp": (1, 13)}, {"gamma": 0.45455}]
)
def test_srgb_takes_the_short_way(tags, picture):
    assert not len(Photo(picture, tags=tags).planes().encoding.curves)


@pytest.mark.parametrize("suffix", [".heic", ".avif", ".png"])
@pytest.mark.parametrize(("transfer", "name"), [(16, "smpte2084"), (18, "arib-std-b67")])
def test_an_hdr_photo_comes_out_as_a_video_of_it_does(transfer, name, suffix, picture, model, tmp_path):
    pixels, source = picture.astype(np.uint16) * 150, tmp_path / f"a{suffix}"
    if suffix == ".heic":
        codes = {"color_primaries": 9, "transfer_characteristics": transfer, "matrix_coefficients": 9}
        pillow_heif.from_bytes("RGB;16", (160, 96), pixels.tobytes()).save(source, chroma=444, quality=90, **codes)
    elif suffix == ".avif":
        source.write_bytes(imagecodecs.avif_encode(pixels >> 6, bitspersample=10, primaries=9, transfer=transfer))
    else:
        write_photo(source, Photo(pixels, tags={"cicp": (9, transfer)}))
    tagged = f"-vf format=gbrp16le,setparams=color_trc={name}:color_primaries=bt2020 -c:v ffv1"
    clip = make_clip(tmp_path / "a.mkv", tagged, frames=[Photo(pixels).channels(8)])
    video = read(undive.enhance_video(clip, model=model, quiet=True), "rgb48le")[0]

    result = read_photo(undive.enhance_image(source, model=model))
    assert result.tags["cicp"] == (9, transfer) and result.depth >= 10
    assert difference(result.colour, video).mean() < 0.015 * 65535


@pytest.mark.parametrize("suffix", [".heic", ".avif", ".png"])
def test_a_result_does_not_contradict_its_profile(suffix, picture, tmp_path):
    write_photo(path := tmp_path / f"a{suffix}", Photo(picture, tags={"icc_profile": PROFILES["P3"], "cicp": (1, 13)}))
    data = path.read_bytes()
    assert b"cICP" not in data and b"nclx\0\1" not in data and read_photo(path).tags["icc_profile"] == PROFILES["P3"]


def test_hdr_becomes_srgb_in_a_format_without_it(tmp_path):
    reference_white, black = round(0.5807 * 65535), 0
    photo = Photo(np.full((16, 2, 3), [[reference_white], [black]], np.uint16), tags={"cicp": (9, 16)})
    assert write_photo(tmp_path / "a.tif", photo) == ["HDR, which becomes sRGB"]
    assert difference(tifffile.imread(tmp_path / "a.tif")[0], [[65535], [0]]).max() < 100
