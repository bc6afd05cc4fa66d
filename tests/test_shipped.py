"""The models and figures that are kept in the repository."""

import io
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", ["vanilla", "vac", "robust", "vit", "vit_prelayernorm"])
@pytest.mark.slow
def test_a_shipped_model_sees_a_plane_in_the_sky(name):
    picture = np.full((32, 32, 3), (120, 165, 225), np.uint8)
    picture[15:18, 3:29] = picture[11:15, 3:6] = picture[18:20, 12:18] = 40
    Image.fromarray(picture).save(encoded := io.BytesIO(), "PNG")
    model = tf.saved_model.load(str(ROOT / "saved_models" / name / "1"))
    served = model.signatures["serving_default"](image_bytes=tf.constant([encoded.getvalue()]))
    direct = model.signatures["serve_images"](images=tf.constant(picture[None], tf.float32))
    assert served["class_name"].numpy().tolist() == [b"airplane"]
    np.testing.assert_allclose(served["logits"], direct["logits"], atol=1e-4)


def test_the_tables_in_the_docs_follow_from_the_results(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    from write_figures import pages, with_fresh_tables

    texts = {page: page.read_text("utf-8") for page in pages()}
    assert "<!-- table: " in texts[ROOT / "README.md"]
    assert [page for page, text in texts.items() if with_fresh_tables(text) != text] == []
