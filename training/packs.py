"""Rebuild the bundled role models: `python -m training.packs [background] [service] [clinical] [meeting] [kinds]`.

`kinds` is the domain classifier. Nothing here reads a test split, Harper Valley, SpokenWOZ or Switchboard.
"""

import random
import sys
from dataclasses import replace

import numpy as np

from corpora.loaders import load_conversations
from rolecall.language import prune, train
from rolecall.language.background import BACKGROUND_MODEL_PATH
from rolecall.language.words import normalize
from rolecall.roles.conversation import TokenizedConversation
from rolecall.roles.pack import BUILT_IN_PACKS, DATA_DIRECTORY, phrases_to_arrays, save_pack, write_arrays
from rolecall.roles.phrases import Documents, train_phrase_model
from rolecall.roles.selection import split_passages
from rolecall.roles.training import FOLD_COUNT, LabelledConversation, ValidationFold, fit_pack, train_pack
from training.dialogues import add_disfluencies, load_written_dialogues

BACKGROUND_NGRAMS = 120_000
WRITTEN_COPIES = 6  # each with different disfluencies


def build_background():
    conversations = (
        load_conversations("text/icsi/all")
        + load_conversations("text/ami-other/all")
        + load_conversations("librispeech-train")
    )
    model = train([normalize(turn.text) for turns in conversations for turn in turns])
    write_arrays(prune([model], BACKGROUND_NGRAMS)[0].to_arrays(), BACKGROUND_MODEL_PATH)


def sample_items(items, count):
    return random.Random(0).sample(items, min(count, len(items)))


def augment_conversations(conversations, count=WRITTEN_COPIES):
    return [add_disfluencies(turns, seed) for turns in conversations for seed in range(count)]


def load_typed_service_dialogues(star, taskmaster):
    typed = sample_items(load_conversations("text/star/train"), star) + sample_items(
        load_conversations("text/taskmaster4/all"), taskmaster
    )
    return augment_conversations(typed, 1)


def train_service_pack(calls=None):
    """Weights are fitted to held-out written calls, each from a business that the models have not seen."""
    roles = ("agent", "customer")
    calls = calls or load_written_dialogues("service")
    typed = [LabelledConversation.from_segments(turns, roles) for turns in load_typed_service_dialogues(900, 600)]
    folds = [
        [LabelledConversation.from_segments(turns, roles) for turns in augment_conversations(calls[fold::FOLD_COUNT])]
        for fold in range(FOLD_COUNT)
    ]
    description = "Calls to a business. From STAR (MIT), Taskmaster-4 (CC BY 4.0) and model-written calls."
    return _fit_with_folds("service", description, roles, typed, folds)


def train_clinical_pack(visits=None):
    """Weights are fitted to one held-out source at a time. ACI-Bench swaps some tags, so it is never held out."""
    roles = ("doctor", "patient")
    aci = [turns for turns in load_conversations("text/aci-bench/all") if {turn.role for turn in turns} == set(roles)]
    sources = [
        load_conversations("text/primock57/train"),
        load_conversations("text/osce/train")[::2],
        augment_conversations(visits or load_written_dialogues("clinical"), 4),
    ]
    shared_examples, *folds = (
        [LabelledConversation.from_segments(turns, roles) for turns in source] for source in (aci, *sources)
    )
    description = "Consultations. From PriMock57, ACI-Bench, Fareez et al. 2022 (CC BY 4.0) and model-written visits."
    return _fit_with_folds("clinical", description, roles, shared_examples, folds)


def _fit_with_folds(name, description, roles, shared_examples, folds):
    def get_training_examples(held_out):
        return shared_examples + [example for fold in folds if fold is not held_out for example in fold]

    return fit_pack(
        name,
        description,
        roles,
        get_training_examples(None),
        [ValidationFold(get_training_examples(fold), fold) for fold in folds],
    )


def train_meeting_pack():
    pack = train_pack("meeting", load_conversations("text/ami/train") + load_conversations("text/ami/dev"))
    return replace(pack, description="Product design meetings. From the AMI Meeting Corpus (CC BY 4.0).")


def train_domain_classifier(calls=None, visits=None, others=None):
    """Train the classifier of `--roles auto`: a passage's target is 1 for its pack and 0 for the others."""
    sources = [  # pack name, conversations, maximum passage count, total sample weight
        ("service", load_typed_service_dialogues(700, 150), 900, 500),
        ("service", augment_conversations(calls or load_written_dialogues("service")), 900, 700),
        ("clinical", load_conversations("text/primock57/train"), 400, 300),
        ("clinical", load_conversations("text/osce/train") + load_conversations("text/aci-bench/all"), 900, 400),
        ("clinical", augment_conversations(visits or load_written_dialogues("clinical")), 900, 300),
        ("meeting", load_conversations("text/ami/train"), 1500, 900),
        (None, load_conversations("text/icsi/all") + load_conversations("text/ami-other/all"), 2500, 1500),
        (None, load_conversations("librispeech-train"), 200, 150),
        (None, augment_conversations(others or load_written_dialogues("other")), 900, 900),
    ]
    texts, targets, sample_weights = [], [], []
    for name, conversations, max_count, total_weight in sources:
        chosen = sample_items([passage for turns in conversations for passage in _extract_passages(turns)], max_count)
        texts += chosen
        targets += [[float(name == pack) for pack in BUILT_IN_PACKS]] * len(chosen)
        sample_weights += [total_weight / len(chosen)] * len(chosen)
    document_index = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
    documents = Documents(
        [sentence for text in texts for sentence in text], document_index, np.ones(len(document_index)), len(texts)
    )
    return train_phrase_model(documents, np.array(targets), np.array(sample_weights), min_documents=3)


def _extract_passages(turns):
    documents = split_passages(TokenizedConversation.from_segments(turns))
    texts = [[] for _ in range(documents.document_count)]
    for sentence, document_index in zip(documents.sentences, documents.document_index, strict=True):
        texts[document_index].append(sentence)
    return texts


def main(names):
    if "background" in names:
        build_background()
    for name, build in {
        "service": train_service_pack,
        "clinical": train_clinical_pack,
        "meeting": train_meeting_pack,
    }.items():
        if name in names:
            save_pack(build(), DATA_DIRECTORY / f"{name}.pack")
    if "kinds" in names:
        write_arrays(phrases_to_arrays(train_domain_classifier(), "kinds"), DATA_DIRECTORY / "kinds.npz")


if __name__ == "__main__":
    main(sys.argv[1:] or ("background", *BUILT_IN_PACKS, "kinds"))
