import csv
import io
import json
import struct
import tracemalloc
import unicodedata
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import keras_vac as vac
from keras_vac.data.folder import files_of
from keras_vac.data.sources import SPLITS, read_source, with_test_split
from keras_vac.images.decode import decode

COLOURS = {"blue": (30, 60, 220), "green": (40, 200, 60), "red": (220, 40, 30)}


def scene(colour, size=(48, 80)):
    """Smooth, and different under every turn and flip."""
    rows, columns = np.mgrid[: size[0], : size[1]]
    shading = 0.4 + 0.4 * rows / size[0] + 0.2 * columns / size[1]
    return (np.array(colour) * shading[..., None]).astype(np.uint8)


def encoded(image, format, **options):
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def png(width, height, depth, colour_type, rows):
    def chunk(kind, body):
        checksum = zlib.crc32(kind + body)
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", checksum)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def forms(pixels):
    """Each file name, with its content and the pixels that a viewer shows."""
    image = Image.fromarray(pixels)
    best = {"quality": 100, "subsampling": 0}
    grey = pixels.max(-1)
    as_rgb = np.dstack([grey] * 3)
    turned = Image.Exif()
    turned[0x0112] = 6
    hole = np.zeros((*grey.shape, 1), bool)
    hole[:8] = True
    with_alpha = np.dstack([np.where(hole, 0, pixels), np.where(hole, 0, 255)]).astype(np.uint8)
    palette = image.quantize(256, dither=Image.Dither.NONE)
    from_palette = np.asarray(palette.convert("RGB"))
    deep = (pixels.astype(int) * 257).astype(">u2")
    return {
        "plain.jpg": (encoded(image, "JPEG", **best), pixels),
        "cmyk.jpg": (encoded(image.convert("CMYK"), "JPEG", **best), pixels),
        "progressive.jpeg": (encoded(image, "JPEG", progressive=True, **best), pixels),
        "phone.JPG": (encoded(np.rot90(pixels), "JPEG", exif=turned, **best), pixels),
        "phone.heic": (
            encoded(np.rot90(pixels), "HEIF", exif=turned.tobytes(), quality=100, chroma=444),
            pixels,
        ),
        "phone.avif": (
            encoded(
                np.rot90(pixels), "AVIF", exif=turned.tobytes(), quality=100, subsampling="4:4:4"
            ),
            pixels,
        ),
        "phone.tiff": (encoded(np.rot90(pixels), "TIFF", exif=turned), pixels),
        "palette.png": (encoded(palette, "PNG"), from_palette),
        "alpha.png": (encoded(with_alpha, "PNG"), np.where(hole, 255, pixels).astype(np.uint8)),
        "grey.png": (encoded(grey, "PNG"), as_rgb),
        "grey16.png": (encoded(grey.astype(np.uint16) * 257, "PNG"), as_rgb),
        "colour16.png": (png(*image.size, 16, 2, [row.tobytes() for row in deep]), pixels),
        "a.webp": (encoded(image, "WEBP", lossless=True), pixels),
        "a.bmp": (encoded(image, "BMP"), pixels),
        "a.gif": (
            encoded(palette, "GIF", save_all=True, append_images=[Image.new("P", image.size)]),
            from_palette,
        ),
        "a.tiff": (encoded(image, "TIFF", compression="tiff_lzw"), pixels),
        "really_png.jpg": (encoded(image, "PNG"), pixels),
        "no extension": (encoded(image, "PNG"), pixels),
        "été à Zürich.PNG": (encoded(image, "PNG"), pixels),
        "2021/May/large.png": (
            encoded(pixels.repeat(9, 0).repeat(9, 1), "PNG"),
            pixels.repeat(9, 0).repeat(9, 1),
        ),
    }


def write(path, content=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if content is None:
        content = encoded(scene((200, 90, len(str(path)))), "PNG")
    path.write_bytes(content)


def write_classes(root, names=COLOURS, count=5):
    for name in names:
        for index in range(count):
            colour = np.array(COLOURS.get(name, (90, 90, 90))) + index
            write(root / name / f"{index}.png", encoded(scene(colour, (20, 24)), "PNG"))


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    messy = tmp_path_factory.mktemp("messy")
    clean = tmp_path_factory.mktemp("clean")
    for name, colour in COLOURS.items():
        for file, (content, shown) in forms(scene(colour)).items():
            write(messy / name / file, content)
            write(clean / name / file, encoded(shown, "PNG"))
        for litter in (
            ".DS_Store",
            "._plain.jpg",
            "Thumbs.db",
            "__MACOSX/x.jpg",
            ".ipynb_checkpoints/x.jpg",
            "n.txt",
        ):
            write(messy / name / litter, b"litter")
            write(messy / litter, b"litter")
    return messy, clean


@pytest.mark.parametrize("file", forms(scene(COLOURS["red"])))
@pytest.mark.slow
def test_each_form_gives_the_pixels_that_a_viewer_shows(file):
    content, shown = forms(scene(COLOURS["red"]))[file]
    lossy = content.startswith((b"\xff\xd8", b"\0\0\0"))
    np.testing.assert_allclose(decode(content).astype(int), shown, atol=4 if lossy else 0)


@pytest.mark.slow
def test_a_messy_folder_predicts_as_its_clean_twin(twins, trained_run, command):
    def predictions(folder):
        status, output, _ = command("predict", trained_run, folder)
        assert status == 0
        return [
            (row["file"].removeprefix(str(folder)), row)
            for row in csv.DictReader(io.StringIO(output))
        ]

    messy, clean = map(predictions, twins)
    assert len(messy) == 3 * len(forms(scene(COLOURS["red"])))
    assert len({row["class"] for _, row in messy}) == 3
    for (name, got), (twin, want) in zip(messy, clean, strict=True):
        assert (name, got["class"]) == (twin, want["class"])
        assert float(got["probability"]) == pytest.approx(float(want["probability"]), abs=0.01)


@pytest.mark.slow
def test_serving_agrees_except_on_what_it_refuses(twins, tmp_path):
    import keras

    # Class 0 if the top half is darker than the bottom half by more than the left is than the
    # right. So it is 0 for an upright picture.
    rows, columns = np.mgrid[:16, :16] - 7.5
    model = keras.Sequential(
        [keras.Input((16, 16, 3)), keras.layers.Flatten(), keras.layers.Dense(3)]
    )
    kernel = np.stack([np.sign(rows), np.sign(columns), 0 * rows], axis=-1)[:, :, None].repeat(3, 2)
    model.set_weights([kernel.reshape(-1, 3), np.zeros(3)])
    vac.export(vac.Classifier(model, (0, 255)), tmp_path, list(COLOURS))

    serving = vac.evaluate({"m": tmp_path}, twins[0], ["clean"]).to_dict()["models"]["m"]["serving"]
    found = {
        (entry["file"].rpartition("/")[2], entry["served"]) for entry in serving["disagreements"]
    }
    assert found == {
        ("a.tiff", None),
        ("phone.tiff", None),
        ("phone.heic", None),
        ("phone.avif", None),
    }
    assert len(serving["disagreements"]) == 12
    assert all("no JPEG, PNG" in entry["cause"] for entry in serving["disagreements"])


@pytest.mark.slow
def test_the_serving_check_sends_batches_and_measures_a_gap(
    photos, colour_model, tmp_path, monkeypatch
):
    import tensorflow as tf

    vac.export(colour_model(), tmp_path / "served", list(COLOURS))
    loaded = tf.saved_model.load(str(tmp_path / "served/1"))
    sizes = []

    def serve(image_bytes):
        sizes.append(len(image_bytes))
        return {"logits": loaded.serve_files(image_bytes)["logits"] + [0, 0, 50]}

    signatures = {"serve_images": loaded.signatures["serve_images"], "serving_default": serve}
    altered = SimpleNamespace(
        signatures=signatures, decode_files=lambda files: loaded.decode_files(files) + 7
    )
    monkeypatch.setattr(tf.saved_model, "load", lambda _: altered)
    results = vac.evaluate(
        {"m": tmp_path / "served"}, photos(tmp_path / "photos"), ["clean"]
    ).to_dict()
    cause = results["models"]["m"]["serving"]["disagreements"][0]["cause"]
    assert sizes == [15]
    assert "logits differ by up to 50" in cause
    assert "up to 7 grey levels" in cause


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["Train", "VAL"], {"train": "Train", "test": "VAL"}),
        (["train", "valid", "Test"], {"train": "train", "validation": "valid", "test": "Test"}),
        (["train", "validation"], {"train": "train", "test": "validation"}),
        (["Training", "Testing"], {"train": "Training", "test": "Testing"}),
        (["train"], {"all": "train"}),
    ],
)
def test_split_folders(tmp_path, folders, expected):
    for folder in folders:
        write_classes(tmp_path / folder, count=1)
    splits = read_source(str(tmp_path), SPLITS)
    assert {name: files_of(split)[0].parts[-3] for name, split in splits.items()} == expected


def test_a_class_may_be_called_train(tmp_path):
    write_classes(tmp_path, ["bus", "train"])
    assert read_source(str(tmp_path), SPLITS)["all"].class_names == ("bus", "train")


def test_a_folder_without_splits_is_divided_by_class_and_seed(tmp_path):
    write_classes(tmp_path, count=10)
    first, again, other = (
        with_test_split(read_source(str(tmp_path), SPLITS), seed) for seed in (0, 0, 1)
    )
    assert np.bincount(first["test"].labels).tolist() == [2, 2, 2]
    assert len(first["train"]) == 24
    assert len({*files_of(first["train"]), *files_of(first["test"])}) == 30
    assert files_of(first["test"]) == files_of(again["test"]) != files_of(other["test"])


def test_classes_are_matched_by_name(tmp_path, colour_model):
    write_classes(tmp_path, ["green", "red"])
    (tmp_path / "green").rename(tmp_path / unicodedata.normalize("NFD", "grün"))
    named = vac.Classifier(colour_model(), class_names=["blue", "grün", "red"])
    results = vac.evaluate({"m": named}, tmp_path, ["clean"]).to_dict()
    assert results["models"]["m"]["clean"]["error"] == 0
    with pytest.raises(vac.InputError, match="3 unnamed outputs and the data have 2"):
        vac.evaluate(colour_model(), tmp_path)
    with pytest.raises(vac.InputError, match="Did you mean 'grun'"):
        vac.evaluate(vac.Classifier(colour_model(), class_names=["blue", "grun", "red"]), tmp_path)


@pytest.mark.slow
def test_training_files_are_kept_out_of_the_test_and_names_stay_text(tmp_path, command):
    names = ["<script>alert(1)<", "=cmd()", "red"]
    write_classes(tmp_path / "photos", count=10)
    for old, new in zip(COLOURS, names, strict=True):
        (tmp_path / "photos" / old).rename(tmp_path / "photos" / new)
    write(tmp_path / "photos/red/broken.jpg", b"")
    flags = f"--data={tmp_path / 'photos'}", "--skip_bad_files"
    status, _, errors = command("train", *flags, f"--output={tmp_path / 'run'}", "--epochs=1")
    assert status == 0
    assert "broken.jpg" in errors

    (tmp_path / "photos").rename(tmp_path / "moved")
    flags = f"--data={tmp_path / 'moved'}", "--skip_bad_files"
    out = tmp_path / "out"
    status, _, _ = command(
        "evaluate", tmp_path / "run", *flags, f"--output={out}", "--suites=clean"
    )
    assert status == 0
    trained_on = json.loads((tmp_path / "run/config.json").read_text())["data"]["images"]
    scored = json.loads((out / "results.json").read_text())["models"]["run"]["clean"]["images"]
    assert 0 < scored < 30
    assert trained_on["train"] + trained_on["validation"] + scored == 30

    page = (out / "report.html").read_text()
    assert "&lt;script&gt;alert" in page
    assert "<script>alert" not in page
    cells = []
    for row in csv.reader((out / "results.csv").read_text().splitlines()):
        cells += row
    assert "'=cmd()" in cells
    assert "=cmd()" not in cells


@pytest.mark.slow
def test_memory_stays_level_at_ten_times_the_images(tmp_path):
    content = encoded(scene(COLOURS["red"], (128, 128)), "PNG")

    def peak(count):
        for index in range(count):
            write(tmp_path / str(count) / "ab"[index % 2] / f"{index}.png", content)
        tracemalloc.start()
        results = vac.evaluate(
            lambda images: images[:, 0, 0, :2], tmp_path / str(count), ["clean"], batch_size=16
        )
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        (scored,) = results.to_dict()["models"].values()
        assert scored["clean"]["images"] == count
        return most

    peak(2)  # Imports allocate too.
    assert peak(1000) < 1.5 * peak(100)


class TestRefusals:
    @pytest.fixture
    def refused(self, tmp_path, refusal):
        write_classes(tmp_path / "photos")

        def train():
            message = refusal(
                "train", f"--data={tmp_path / 'photos'}", f"--output={tmp_path / 'run'}"
            )
            assert not (tmp_path / "run").exists()
            return message

        return train

    def test_every_bad_file_is_named(self, tmp_path, refused):
        noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
        bad = {
            "cut.jpg": encoded(noise, "JPEG")[:1500],
            "cut.png": encoded(noise, "PNG")[:1500],
            "x.heic": b"heic",
        }
        for name, content in bad.items():
            write(tmp_path / "photos/red" / name, content)
        message = refused()
        assert all(name in message for name in (*bad, "--skip_bad_files"))

    @pytest.mark.filterwarnings("ignore:Image size")
    @pytest.mark.parametrize("side", [18_000, 60_000])
    def test_too_many_pixels(self, tmp_path, refused, side):
        write(tmp_path / "photos/red/huge.png", png(side, side, 1, 0, [b""]))
        assert "huge.png (more than 300,000,000 pixels)" in refused()

    def test_another_kind_of_file(self, tmp_path, refusal):
        write(tmp_path / "labels.ods", b"file,label")
        assert "unsupported format (.ods)" in refusal(
            "train", f"--data={tmp_path / 'labels.ods'}", f"--output={tmp_path}"
        )

    def test_empty_class(self, tmp_path, refused):
        write(tmp_path / "photos/pink/.DS_Store", b"")
        assert "pink is empty" in refused()

    def test_single_class(self, tmp_path, refused):
        for name in ("blue", "green"):
            (tmp_path / "photos" / name).rename(tmp_path / name)
        assert "single class, 'red'" in refused()
