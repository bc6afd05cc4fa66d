import json
import socket
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds

import keras_vac as vac
from keras_vac.corruptions import BENCHMARK
from keras_vac.data.sources import SPLITS, class_list, read_source
from keras_vac.training.recipes import RECIPES

NAMES = ["blue", "green", "red"]


def examples(count, seed):
    random = np.random.default_rng(seed)
    for index in range(count):
        image = random.integers(0, 50, (20 + index, 30, 3), np.uint8)
        image[..., 2 - index % 3] += 200
        yield index, {"photo": image, "kind": index % 3}


class VacColours(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {"photo": tfds.features.Image(), "kind": tfds.features.ClassLabel(names=NAMES)}
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("photo", "kind"),
        )

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(36, 0), "test": self._generate_examples(24, 1)}

    def _generate_examples(self, count, seed):
        return examples(count, seed)


class VacOffline(VacColours):
    def _split_generators(self, dl_manager):
        raise ConnectionError("Name or service not known\nand a long story")


@pytest.fixture(scope="module", autouse=True)
def without_google_cloud():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
        yield


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfds")
    VacColours(data_dir=folder).download_and_prepare()
    return str(folder)


@pytest.mark.slow
def test_pictures_and_labels_arrive_whole(data_dir):
    test = read_source("vac_colours", SPLITS, data_dir)["test"]
    assert test.class_names == tuple(NAMES)
    got = {test.picture(index).tobytes(): test.labels[index] for index in range(len(test))}
    assert got == {example["photo"].tobytes(): example["kind"] for _, example in examples(24, 1)}


@pytest.mark.slow
def test_the_papers_recipe_resplits_and_evaluate_follows(data_dir, tmp_path, command):
    data = "--data=vac_colours", f"--data_dir={data_dir}"
    small = "--model=quick_vit", "--patch_norm=pre", "--image_size=16", "--epochs=2"
    status, output, _ = command(
        "train", "--recipe=cars", *data, *small, f"--output={tmp_path / 'run'}"
    )
    assert status == 0
    assert "42 training, 9 validation and 9 test images" in output
    assert "best on the validation" in output

    status, _, _ = command(
        "evaluate", tmp_path / "run", *data, "--suites=ecpe", f"--output={tmp_path}"
    )
    assert status == 0
    scored = json.loads((tmp_path / "results.json").read_text())["models"]["run"]
    assert scored["clean"]["images"] == 9
    assert scored["family"] == "transformer"
    assert min(scored["ecpe"]["values"]) > 0


@pytest.mark.slow
def test_imagenet100_is_every_tenth_class(tmp_path):
    builder = tfds.builder(RECIPES["imagenet100"].data, data_dir=tmp_path)
    names = builder.info.features["label"].names
    assert class_list("imagenet100") == tuple(sorted(names)[::10])


def test_only_the_listed_classes_are_read(data_dir):
    test = read_source("vac_colours", ["test"], data_dir, classes=["red", "blue"])["test"]
    assert test.class_names == ("red", "blue")
    assert np.bincount(test.labels).tolist() == [8, 8]
    brightest_channels = [test.picture(index).mean((0, 1)).argmax() for index in range(16)]
    assert brightest_channels == (2 * test.labels).tolist()


@pytest.mark.slow
def test_cifar10_corrupted_scores_as_the_files_it_was_made_from(tmp_path, monkeypatch):
    """TFDS's own builder prepares it, so names, splits and severities are TFDS's."""
    random = np.random.default_rng(0)
    folder = tmp_path / "CIFAR-10-C"
    folder.mkdir()
    labels = np.array([0, 1, 2, 1], np.uint8)
    np.save(folder / "labels.npy", np.tile(labels, 5))
    for name in BENCHMARK:
        np.save(folder / f"{name}.npy", random.integers(0, 256, (20, 32, 32, 3), np.uint8))
    monkeypatch.setattr(
        tfds.download.DownloadManager, "download_and_extract", lambda self, url: tmp_path
    )
    downloads = tmp_path / "tfds" / "downloads" / "cifar10_corrupted"
    downloads.mkdir(parents=True)
    (downloads / "CIFAR-10-C.tar").touch()

    def errors(source):
        clean = np.zeros((4, 32, 32, 3), np.uint8), labels
        options = {"corruptions_from": source, "data_dir": str(tmp_path / "tfds")}
        results = vac.evaluate(
            {"m": lambda images: images[:, 0, 0]}, clean, ["corruptions"], **options
        ).to_dict()
        return results["models"]["m"]["corruptions"]

    from_tfds = errors("cifar10_corrupted")
    assert from_tfds["errors"] == errors(folder)["errors"]
    assert from_tfds["source"] == "TFDS cifar10_corrupted"


@pytest.mark.parametrize(("recipe", "classes"), [("cars", 196), ("dogs", 120), ("cifar10", 10)])
def test_the_recipes_name_real_data_sets(recipe, classes, tmp_path):
    builder = tfds.builder(RECIPES[recipe].data, data_dir=tmp_path)
    assert builder.info.features["label"].num_classes == classes


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cars196", "no longer serves"),
        ("vac_offline", "could not download 'vac_offline'"),
        ("cifar_10", "Did you mean 'cifar10'"),
    ],
)
def test_refusals(name, message, tmp_path, refusal):
    assert message in refusal(
        "train", f"--data={name}", f"--data_dir={tmp_path}", f"--output={tmp_path / 'run'}"
    )


def test_a_missing_library_is_not_blamed_on_the_network(tmp_path, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    monkeypatch.setattr(VacColours, "download_and_prepare", lambda _: tfds.core.lazy_imports.scipy)
    line = refusal(
        "train", "--data=vac_colours", f"--data_dir={tmp_path}", f"--output={tmp_path / 'run'}"
    )
    assert "needs scipy" in line
    assert "network" not in line


def test_an_unreachable_host_is_refused_before_tfds_starts_retrying(tmp_path, refusal, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(
            VacColours, "url_infos", {f"http://127.0.0.1:{deaf.getsockname()[1]}/photos.tar": None}
        )
        line = refusal(
            "train", "--data=vac_colours", f"--data_dir={tmp_path}", f"--output={tmp_path / 'run'}"
        )
    assert "could not download 'vac_colours'" in line
    assert "refused" in line
