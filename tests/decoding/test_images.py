import io

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps
from skimage import data

from reelseek.decoding.framing import Framing
from reelseek.decoding.images import read_image
from reelseek.errors import ReelseekError

CAT = Image.fromarray(data.chelsea())
GREY = CAT.convert("L")


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return io.BytesIO(file.getvalue())


def difference(file, clean):
    return np.abs(read_image(file, Framing(64, 64)).astype(int) - read_image(clean, Framing(64, 64))).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
@pytest.mark.parametrize(("orientation", "turn"), [(3, "ROTATE_180"), (5, "TRANSPOSE"), (6, "ROTATE_90")])
def test_a_turned_photograph_is_put_upright(kind, orientation, turn):
    (exif := Image.Exif())[0x0112] = orientation
    stored = CAT.reduce(2).transpose(Image.Transpose[turn])
    assert difference(saved(stored, kind, exif=exif.tobytes()), CAT.reduce(2)) < 3


@pytest.mark.parametrize(
    ("file", "clean"),
    [
        (saved(CAT.convert("CMYK"), "JPEG", quality=95), CAT),
        (saved(CAT.quantize(256), "GIF"), CAT),
        (saved(CAT, "BMP"), CAT),
        (saved(CAT, icc_profile=b"broken"), CAT),
        (saved(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)), GREY),
        (saved(Image.fromarray(np.asarray(GREY, np.float32) / 255), "TIFF"), GREY),
        (saved(GREY.convert("LA")), GREY),
    ],
)
def test_every_mode_gives_the_clean_picture(file, clean):
    assert difference(file, clean) < 1.5


def test_a_colour_profile_is_applied():
    srgb, lab = ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB")
    stored = ImageCms.profileToProfile(CAT, srgb, lab, outputMode="LAB")
    assert difference(saved(stored, "TIFF"), CAT) < 2
    # The same profile with red and blue exchanged: the pixels mean something else under it.
    swapped = ImageCms.ImageCmsProfile(srgb).tobytes().replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ")
    stored = Image.merge("RGB", CAT.split()[::-1])
    assert difference(saved(stored, icc_profile=swapped.replace(b"....", b"bXYZ")), CAT) < 1 < difference(stored, CAT)


def test_what_is_transparent_is_white():
    cut_out = ImageOps.expand(CAT.convert("RGBA"), 60, (0, 255, 0, 0))
    assert difference(saved(cut_out), ImageOps.expand(CAT, 60, "white")) == 0
    assert difference(saved(cut_out.quantize(256)), ImageOps.expand(CAT, 60, "white")) < 3


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("file", "message"),
    [
        (io.BytesIO(b""), "not an image"),
        (saved(CAT, "EPS"), "not an image"),
        (io.BytesIO(saved(CAT, "JPEG").read(5000)), "the image is damaged"),
        (saved(Image.new("1", (12_000, 12_000))), "limit of 128,000,000 pixels"),
    ],
)
def test_what_cannot_be_read_is_refused(file, message):
    with pytest.raises(ReelseekError, match=message):
        read_image(file, Framing())
