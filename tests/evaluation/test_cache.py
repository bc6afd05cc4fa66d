import hashlib

import numpy as np
import pytest

import keras_vac as vac
from keras_vac.data import cache
from keras_vac.evaluation import corrupted

ENTRY_BYTES = 5 * 6 * 16 * 16 * 3 + 24


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_VAC_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("KERAS_VAC_CACHE_GB")
    return tmp_path / "cache"


@pytest.fixture
def evaluation(folder, pictures, monkeypatch):
    """Evaluate, and return a digest of the model's inputs, and the corruptions that were made."""
    made = []
    generate = corrupted.corrupt_severities

    def record_and_generate(images, name, **options):
        made.append(name)
        return generate(images, name, **options)

    monkeypatch.setattr(corrupted, "corrupt_severities", record_and_generate)

    def run(data=None, **options):
        seen = hashlib.sha256()

        def model(images):
            seen.update(images.tobytes())
            return images.mean(axis=(1, 2))

        made.clear()
        vac.evaluate(model, data or pictures(6), ["corruptions"], **options)
        return seen.hexdigest(), sorted(made)

    return run


def test_a_second_evaluation_reads_the_same_pixels(evaluation, monkeypatch):
    pixels, made = evaluation()
    assert len(made) == 15
    assert evaluation() == (pixels, [])
    monkeypatch.setenv("KERAS_VAC_CACHE_GB", "0")
    assert evaluation() == (pixels, made)


def test_other_pixels_seeds_and_generators_have_entries_of_their_own(
    evaluation, pictures, monkeypatch
):
    images, labels = pictures(6)
    evaluation()
    assert evaluation((images, labels))[1] == []
    assert len(evaluation(seed=1)[1]) == 15
    images[-1, -1, -1, -1] += 1
    assert len(evaluation((images, labels))[1]) == 15
    monkeypatch.setattr(cache, "code_version", lambda: "another")
    assert len(evaluation()[1]) == 15


def test_equal_chunks_at_different_places_get_their_own_noise(evaluation, pictures, monkeypatch):
    twice = tuple(np.concatenate([array, array]) for array in pictures(6))
    cached, made = evaluation(twice, batch_size=3)
    assert len(made) == 2 * 15
    assert evaluation(twice, batch_size=3) == (cached, [])
    monkeypatch.setenv("KERAS_VAC_CACHE_GB", "0")
    assert evaluation(twice, batch_size=3)[0] == cached


def test_damaged_entries_are_made_again(evaluation, folder):
    pixels, _ = evaluation()
    damages = [
        lambda whole: b"",
        lambda whole: whole[:-9],
        lambda whole: bytes([whole[0] ^ 1]) + whole[1:],
    ]
    for entry, damage in zip(folder.iterdir(), damages, strict=False):
        entry.write_bytes(damage(entry.read_bytes()))
    again, made = evaluation()
    assert again == pixels
    assert len(made) == 3
    assert evaluation() == (pixels, [])


def test_a_full_cache_drops_old_entries_alone_and_still_helps(evaluation, folder, monkeypatch):
    monkeypatch.setenv("KERAS_VAC_CACHE_GB", f"{10.5 * ENTRY_BYTES / 1e9:.9f}")
    evaluation(seed=1)
    (folder / "notes.txt").write_text("not ours")
    evaluation()
    assert [entry.stat().st_size for entry in folder.glob("*.pixels")] == [ENTRY_BYTES] * 10
    assert (folder / "notes.txt").exists()
    assert len(evaluation()[1]) < 15


def test_a_cache_that_cannot_be_written_changes_nothing(evaluation, folder):
    folder.write_text("a file")
    blocked = evaluation()
    folder.unlink()
    assert evaluation() == blocked


@pytest.mark.parametrize("size", ["4GB", "-1", "nan"])
def test_a_size_that_is_no_number_is_refused(evaluation, monkeypatch, size):
    monkeypatch.setenv("KERAS_VAC_CACHE_GB", size)
    with pytest.raises(vac.InputError, match="number of gigabytes"):
        evaluation()
