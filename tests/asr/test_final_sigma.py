# ruff: noqa: RUF001
"""The Greek final sigma, which is not in the model's vocabulary."""

import pytest


def test_unknown_token_is_a_sigma_only_at_the_end_of_a_greek_word(recognizer):
    tokenizer = recognizer.tokenizer
    assert tokenizer.decode(tokenizer.encode("της κάρτας, σας.")) == "της κάρτας, σας."
    assert tokenizer.decode(tokenizer.encode("tea茶 time")) == "tea time"


def test_omitted_sigmas_are_restored(transcriber, corpora):
    path = corpora.parent / "cases" / "audio" / "greek-final-sigma.flac"
    if not path.exists():
        pytest.skip("the cases are not beside the corpora")
    assert transcriber.transcribe(path).text == "Καλημέρα σας. Ο φίλος μας είναι πολύ καλός άνθρωπος."
