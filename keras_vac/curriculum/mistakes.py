"""What the curriculum says when it is used in a way that it cannot serve exactly."""

USAGE = "model.fit(curriculum.apply(dataset), callbacks=[curriculum])"
WRAP_USAGE = "curriculum.wrap(model).fit(x, y, callbacks=[curriculum])"

BATCH_FIRST = (
    "The curriculum cannot know where an epoch stops among single images that repeat, or under "
    "steps_per_epoch. Batch first: curriculum.apply(dataset.batch(batch_size))."
)
NEVER_FED = (
    "No image passed through the curriculum: fit was not given the dataset that apply returned, or "
    f"a .cache() after apply is already full. Use {USAGE}, and cache before apply."
)
NO_LONGER_FED = (
    "No image passed through the curriculum in epoch {epoch}: a .cache() after apply is replaying "
    "the first epoch's blur, or its batches are mixed with others. "
    "Cache first, and mix first: curriculum.apply(dataset.cache())."
)
VALIDATES_ON_TRAINING_DATA = (
    "validation_data is the very dataset that is trained on, so the curriculum cannot tell which "
    "batches to leave sharp. Validate on the dataset from before apply."
)
BATCHES_ARE_DROPPED = (
    "More batches leave the curriculum than the model trains on, so its epochs are running ahead. "
    "Skip, shard or regroup before apply, and let callbacks read the dataset from before apply."
)
READ_OUTSIDE_FIT = (
    "The dataset is being read outside fit, or the curriculum is missing from callbacks=, so it "
    f"stays at the first blur level. To train with it, use {USAGE}."
)
READ_OUTSIDE_FIT_AGAIN = (
    "The dataset has been read through three times outside fit, or the curriculum is missing from "
    f"callbacks=, so its blur would never lift. To train with it, use {USAGE}. For anything else, "
    "read the dataset from before apply."
)
