"""The editor's routes that need no recogniser."""

import io
import wave

import numpy as np
import pytest

from rolecall.redaction import mask_words
from rolecall.server.alternatives import resolve_alternatives
from tests.server.fakes import FakeTranscriber, build_transcript
from tests.server.helpers import replace_word


@pytest.mark.parametrize(
    ("marked_text", "alternative", "expected"),
    [
        ("is eight *one five First Street", "815", "eight one five"),
        (
            "it's five oh *seven zero zero zero one eight nine two. Yes",
            "507-000-1892",
            "five oh seven zero zero zero one eight nine two.",
        ),
        ("is three hundred and *sixty one Main", "361", "three hundred and sixty one"),
        ("is three hundred and *sixty one Main", "sixty-one", "sixty one"),
        ("is one hundred and *thirty five dollars.", "$135.", "one hundred and thirty five dollars."),
        ("is one hundred and *thirty five dollars.", "135.", "one hundred and thirty five"),
        ("from 9 *30 AM", "9.30", "9 30"),
        ("at Four *thirty PM.", "430", "Four thirty"),
        ("at *12 p.m. Is", "12pm.", "12 p.m."),
        ("you *can not go", "cannot", "can not"),
        ("booked a *train for", "plane", "train"),
        ("is *fifteen one", "50", "fifteen"),
        ("is *9.30 AM", "9:30", "9.30"),
        ("is *41414. Yes", "4144.", "41414."),
        ("[PHONE] *one five", "815", "one five"),
        ("is *$115. Yes", "fifteen", None),
        ("is *734-8229401.", "734-822", None),
        ("is *ninety-nine dollars", "nine", None),
    ],
)
def test_alternative_replaces_the_words_that_it_spans(marked_text, alternative, expected):
    index = next(index for index, text in enumerate(marked_text.split()) if text.startswith("*"))
    words = marked_text.replace("*", "").split()
    replaced = [" ".join(words[start:stop]) for _, start, stop in resolve_alternatives(words, index, [alternative])]
    assert replaced == ([expected] if expected else [])


def build_masked_transcript(name):
    return mask_words(build_transcript(name), 17, 18)


@pytest.mark.parametrize("is_enforced", [False, True])
def test_only_an_explicit_change_shrinks_masked_intervals(start_server, is_enforced):
    client = start_server(FakeTranscriber(build_masked_transcript, redact=is_enforced)).client
    path = client.add_recording()
    intervals = client.get_transcript(path)["masked_intervals"]
    assert [8.7, 9.75] in intervals
    assert client.send_correction(path, replace_word("[redacted]", "train")).json()["masked_intervals"] == intervals
    unmasking = {"mask_changes": [{"start": 8.7, "end": 9.75, "is_masked": False}]}
    status = client.patch(f"{path}/transcript", json=client.build_correction(path) | unmasking).json()
    assert ([8.7, 9.75] in status["masked_intervals"]) == is_enforced
    if is_enforced:
        assert client.post(f"{path}/recognition", json={"start": 9, "end": 10}).status_code == 403


def test_waveform_follows_the_audio_and_its_masks(start_server):
    samples = 8000 * np.sin(np.arange(70 * 16_000) / 8)
    samples[64 * 16_000 : 65 * 16_000] = 0
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
    client = start_server(FakeTranscriber(lambda name: build_transcript(name, 10))).client
    path = client.add_recording(content.getvalue(), "tone.wav")

    def get_peaks(minute):
        return np.array(client.get(f"{path}/waveform", params={"minute": minute}).json()["peaks"])

    assert np.flatnonzero(get_peaks(1)[5:495] < 30)[[0, -1]] + 5 == pytest.approx([200, 249], abs=2)
    assert get_peaks(0)[450:470].min() > 50
    client.send_correction(path, replace_word("train", "[NAME]"))
    assert get_peaks(0)[450:470].max() == 0
    assert get_peaks(500).max() == 0


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        ("alignment", {"words": [{"text": "a", "start": 0, "end": 61}]}, "must not exceed 60 s"),
        ("alignment", {"channel": 5, "words": [{"text": "a", "start": 0, "end": 1}]}, "channel count"),
        ("recognition", {"start": 99, "end": 100}, "duration"),
        ("alternatives", {"words": ["a"], "index": 1, "alternatives": []}, "word count"),
    ],
)
def test_invalid_request_is_refused(client, route, body, message):
    response = client.post(f"{client.add_recording()}/{route}", json=body)
    assert response.status_code == 400
    assert message in response.json()["error"]["message"]
