"""Medicines and conditions, many of which the named-entity model takes for people. The lists are model-written."""

import re
from collections.abc import Mapping
from itertools import pairwise

from rolecall.redaction.entities import EntityScores
from rolecall.redaction.tokens import TokenizedTranscript, count_words_since
from rolecall.redaction.wordlists import to_word_set

_TERMS = to_word_set(
    "parkinson's alzheimer's crohn's hodgkin's hashimoto's achilles covid tinnitus advil aleve aspirin benadryl "
    "claritin codeine insulin lipitor morphine prozac tylenol ventolin warfarin xanax zoloft"
)
_TERM_FORM = re.compile(
    r"\w{3,}(?:[cm]illin|mycin|[ao]zole|olol|[oi]pril|statin|oxetine|traline|adine|ipine|formin|ofen|prim|amol|sartan"
    r"|azepam|opram|isone|olone|itis|osis)"
)
_CUE_PATTERN = (
    r"medication|medicine|drug|tablet|pill|inhaler|cream|antibiotic|antihistamine|painkiller|contraception|allergic"
    r"|prescribed?|taking|uses?|using"
)
_MAX_CUE_DISTANCE = 6
"""In words."""


def is_medical_term(text: str) -> bool:
    return text in _TERMS or _TERM_FORM.fullmatch(text) is not None


def find_medicine_names(transcript: TokenizedTranscript, scores: Mapping[int, EntityScores]) -> set[str]:
    """Return the single words outside the model's vocabulary that closely follow a mention of medication."""
    cues = transcript.find_phrases(_CUE_PATTERN)
    names = set()
    for index, score in scores.items():
        if not score.is_in_vocabulary and count_words_since(cues, index) <= _MAX_CUE_DISTANCE:
            pairs = pairwise(transcript.tokens[max(index - 1, 0) : index + 2])
            is_full_name = any(
                first.is_proper and second.is_proper and not first.ends_clause for first, second in pairs
            )
            is_person = transcript.get_text(index - 1) in ("for", "to", "from", "with", "by", "and")
            if not (is_person or is_full_name):
                names.add(transcript.get_text(index))
    return names
