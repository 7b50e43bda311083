import struct

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

from memtax.core.errors import MissingInput
from memtax.core.files import WriteError
from memtax.media.images import image_size, read_image, resize, write_image
from tests.support.videos import assert_refused, distance, noise, read_all, scene

CLEAN = noise(1, 13, 7)[0]
GREY = CLEAN[..., 0]


def save(path, pixels, **settings):
    Image.fromarray(pixels).save(path, lossless=True, **settings)
    return path


@pytest.mark.parametrize("suffix", ["png", "PNG", "webp", "bmp", "tif", "tiff"])
def test_lossless_formats_are_exact(tmp_path, suffix):
    assert np.array_equal(read_all(save(tmp_path / f"image.{suffix}", CLEAN)), [CLEAN])


@pytest.mark.parametrize(("mode", "progressive"), [("RGB", False), ("RGB", True), ("CMYK", False)])
def test_jpeg_is_within_its_loss(tmp_path, mode, progressive):
    Image.fromarray(scene()[0]).convert(mode).save(tmp_path / "image.JPG", quality=95, progressive=progressive)
    assert distance(read_all(tmp_path / "image.JPG"), scene(1)) < 1.5


def test_a_camera_s_jpeg_with_a_preview_and_a_trailer(tmp_path):
    path = tmp_path / "photo.jpg"
    Image.fromarray(scene()[0]).save(path, "MPO", save_all=True, append_images=[Image.fromarray(CLEAN)], quality=95)
    path.write_bytes(path.read_bytes() + b"motion photo")
    assert distance(read_all(path), scene(1)) < 1.5


def test_the_content_decides_the_format(tmp_path):
    assert np.array_equal(read_image(save(tmp_path / "image.jpg", CLEAN, format="PNG")), CLEAN)


@pytest.mark.parametrize("alpha", [255, 100, 0])
def test_alpha_is_dropped(tmp_path, alpha):
    path = save(tmp_path / "image.png", np.dstack([CLEAN, np.full_like(GREY, alpha)]))
    assert np.array_equal(read_image(path), CLEAN)


@pytest.mark.parametrize(
    ("name", "stored", "grey"),
    [
        ("grey.png", GREY, GREY),
        ("with alpha.png", CLEAN[..., :2], GREY),
        ("one bit.png", GREY > 99, (GREY > 99) * 255),
        ("sixteen.png", GREY * np.uint16(257), GREY),
        ("shifted.png", GREY * np.uint16(256), GREY),
        ("big endian.tif", (GREY * np.uint16(257)).astype(">u2"), GREY),
    ],
)
def test_grey_is_repeated(tmp_path, name, stored, grey):
    assert np.array_equal(read_image(save(tmp_path / name, stored)), np.dstack([grey] * 3))


@pytest.mark.parametrize("channels", [[2, 1, 0], [2, 1, 0, 0]])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bit_colour_is_scaled(tmp_path, suffix, channels):
    cv2.imwrite(str(tmp_path / f"image.{suffix}"), CLEAN[..., channels] * np.uint16(257))
    assert np.array_equal(read_image(tmp_path / f"image.{suffix}"), CLEAN)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", [{}, {"transparency": 3}, {"transparency": bytes(range(91))}])
def test_a_palette_is_looked_up(tmp_path, settings):
    image = Image.frombytes("P", (13, 7), bytes(range(91)))
    image.putpalette(CLEAN.tobytes())
    image.save(tmp_path / "image.png", **settings)
    assert np.array_equal(read_image(tmp_path / "image.png"), CLEAN)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_pixels_of_unknown_range_are_refused(tmp_path, dtype):
    assert_refused(save(tmp_path / "image.tif", GREY.astype(dtype)), "range is unknown")


@pytest.mark.parametrize("suffix", ["png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation_is_applied_once(tmp_path, orientation, suffix):
    across = CLEAN.swapaxes(0, 1)
    turned = [CLEAN[:, ::-1], CLEAN[::-1, ::-1], CLEAN[::-1], across, across[::-1], across[::-1, ::-1], across[:, ::-1]]
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / f"image.{suffix}", dict(enumerate(turned, 2)).get(orientation, CLEAN), exif=exif)
    assert np.array_equal(read_image(path), CLEAN)
    assert image_size(path) == (13, 7)


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_jpeg_is_turned_as_pillow_turns_it(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    with Image.open(save(tmp_path / "image.jpg", CLEAN, exif=exif)) as image:
        assert np.array_equal(read_image(tmp_path / "image.jpg"), ImageOps.exif_transpose(image))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("lenient", [False, True], ids=["plain", "another library made Pillow lenient"])
@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "bmp", "tif"])
def test_a_truncated_image_is_refused(tmp_path, monkeypatch, suffix, lenient):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", lenient)
    path = save(tmp_path / f"image.{suffix}", noise(1, 32, 32)[0])
    data = path.read_bytes()
    for cut in range(1, len(data) - 12, 97):
        path.write_bytes(data[:cut])
        assert_refused(path, "damaged")


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_download_whose_end_is_still_zeros(tmp_path, suffix):
    path = save(tmp_path / f"image.{suffix}", noise(1)[0])
    data = path.read_bytes()
    path.write_bytes(data[:-200] + bytes(200))
    assert_refused(path, "truncated or damaged")


def test_a_png_s_checksum_is_checked(tmp_path):
    path = save(tmp_path / "image.png", CLEAN)
    data = bytearray(path.read_bytes())
    struct.pack_into(">I", data, data.index(b"IEND") - 8, 0)
    path.write_bytes(data)
    assert_refused(path, "checksum")


@pytest.mark.parametrize("suffix", ["png", "webp", "tif"])
def test_an_animation_is_not_taken_for_its_first_frame(tmp_path, suffix):
    path = save(tmp_path / f"clip.{suffix}", CLEAN, save_all=True, append_images=[Image.fromarray(255 - CLEAN)])
    assert_refused(path, "several pictures", read_image)


@pytest.mark.parametrize("name", ["file.png", "file.mp4"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"<html>Not found</html>", "not an? "),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an? "),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_other_content_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert_refused(tmp_path / name, cause)


@pytest.mark.parametrize("name", ["file.png", "file.mp4", "frames"])
def test_a_missing_file_is_told_from_a_broken_one(tmp_path, name):
    with pytest.raises(MissingInput, match=name):
        read_all(tmp_path / name)


@pytest.mark.parametrize("suffix", ["png", "mp4"])
def test_a_path_that_cannot_be_looked_at(tmp_path, suffix):
    assert_refused(tmp_path / f"{'long' * 99}.{suffix}", "cannot read")


def test_a_written_image_is_an_exact_png(tmp_path):
    write_image(tmp_path / "new" / "input.png", CLEAN[::-1])
    assert np.array_equal(cv2.imread(str(tmp_path / "new" / "input.png"))[::-1, :, ::-1], CLEAN)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["input.png"]
    with pytest.raises(WriteError):
        write_image(tmp_path / "new" / "input.png" / "below.png", CLEAN)


def test_resize_stretches_with_pillow_s_bicubic():
    assert np.array_equal(resize(CLEAN[::-1], 5, 9), Image.fromarray(CLEAN[::-1]).resize((5, 9), Image.BICUBIC))
    assert resize(CLEAN, 13, 7) is CLEAN
