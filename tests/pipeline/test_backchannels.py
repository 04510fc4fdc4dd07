"""Fillers and backchannels in real speech that the first pass omits."""

from corpora.loaders import get_audio_path, list_sessions, load_audio
from rolecall.asr import DecodedWindow, EncoderOutput
from rolecall.audio import SAMPLE_RATE, open_recording
from rolecall.audio.timeline import Timeline
from rolecall.lattice import from_words, get_best_path_words
from rolecall.pipeline.backchannels import recover_backchannels
from rolecall.pipeline.speakers import Diarization
from rolecall.pipeline.windows import SpeakerWindow
from rolecall.transcript import Word
from rolecall.utils.spill import SpillFile


def get_call_path(prefix):
    session = next(session for session in list_sessions("bank-calls", "tune") if session.startswith(prefix))
    return get_audio_path("bank-calls", session)


def test_a_filler_that_loses_narrowly_is_kept(transcriber, corpora):
    assert "uh no that is it" in transcriber.transcribe(get_call_path("b448")).text.lower().replace(",", "")


def test_an_overlapped_backchannel_is_inserted_and_the_other_speakers_words_are_not(recognizer, corpora):
    """The listener says "Mm-hmm" at 4.6 s, under the speaker, who is alone at 1 s."""
    samples = load_audio(get_audio_path("ami-meetings", "IB4003"))[330 * SAMPLE_RATE : 340 * SAMPLE_RATE]
    output = EncoderOutput(0, Timeline(((0.0, 0.5), (9.0, 9.5))), None, None)
    window = DecodedWindow(output, from_words([Word("Before.", 0.0, 0.5), Word("After.", 9.0, 9.5)]))
    intervals = [(0.0, 0.5), (1.0, 1.8), (4.64, 4.96), (9.0, 9.5)]
    diarization = Diarization([SpeakerWindow("listener", output)], {("listener", 0): intervals})
    with open_recording(samples) as recording, SpillFile() as spill:
        [parts] = recover_backchannels(recognizer, recording, diarization, [[window]], spill)
    assert [get_best_path_words(part.lattice) for part in parts] == [("Before.",), ("Mm-hmm.",), ("After.",)]
