"""A SavedModel with the signatures of another, which was made elsewhere."""

from dataclasses import replace
from pathlib import Path

import tensorflow as tf

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import replacing, write_json, write_text
from keras_vac.data.manifest import Manifest
from keras_vac.formats.folders import DESCRIPTION, SEEN, carry_over
from keras_vac.formats.saved_model import SavedModel
from keras_vac.serving.calibration import Samples
from keras_vac.serving.checking import Checker
from keras_vac.serving.like import Replacement
from keras_vac.serving.saved_model import doubled_if_alone, save
from keras_vac.serving.wiring import Wiring


def write_like_saved_model(
    wiring: Wiring, replacement: Replacement, target: Path, samples: Samples
) -> None:
    old = replacement.model
    assert isinstance(old, SavedModel)
    stored = wiring.traced.for_saving()
    module = _module(replace(wiring, traced=stored))
    signatures = dict.fromkeys(_signature_keys(old, replacement.file), module.signature)
    seen: Manifest = replacement.new.seen
    checker = Checker(wiring, samples, replacement)
    with replacing(target) as draft:
        save(module, signatures, stored.fillings, draft, target)
        write_json(draft / DESCRIPTION, {**wiring.description, "serves_files": False})
        if seen:
            write_text(draft / SEEN, seen.text())
        summary = checker.check(draft, quantize=None)
        carry_over(target, draft)
    print(summary, flush=True)


def _signature_keys(old: SavedModel, folder: Path) -> list[str]:
    """Keras writes one function under two keys."""
    forms = {}
    for key, function in old.loaded.signatures.items():
        forms[key] = str((function.structured_input_signature, function.structured_outputs))
    if len(set(forms.values())) > 1:
        raise InputError(
            f"{folder} has signatures of several forms ({', '.join(forms)}), and only one that "
            "takes images can be made again. Leave --like out."
        )
    return list(forms)


def _module(wiring: Wiring) -> tf.Module:
    """Besides a signature, it has `serve` as Keras 3 writes it, and can be called as Keras 2's."""
    port = wiring.interface.input
    names = [output.port.name for output in wiring.interface.outputs]

    def signature(images: tf.Tensor) -> dict[str, tf.Tensor]:
        count = tf.shape(images)[0]
        logits = wiring.logits(doubled_if_alone(images, count))["logits"][:count]
        outputs = wiring.outputs(images, logits, rule=None)
        shapes = [output.port.shape for output in wiring.interface.outputs]
        return dict(zip(names, map(tf.ensure_shape, outputs, shapes), strict=True))

    def serve(images: tf.Tensor, training: bool = False) -> tf.Tensor | dict[str, tf.Tensor]:
        outputs = signature(images)
        return outputs[names[0]] if len(names) == 1 else outputs

    spec = tf.TensorSpec(port.shape, port.dtype, name=port.name)
    module = tf.Module()
    module.variables_read = list(wiring.traced.scores.variables)
    module.signature = tf.function(signature, input_signature=[spec], autograph=False)
    module.serve = tf.function(serve, input_signature=[spec], autograph=False)
    module.__call__ = module.serve
    return module
