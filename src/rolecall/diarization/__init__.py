"""Who spoke when, and which known voice each speaker is."""

from rolecall.diarization.analysis import ChannelAnalysis, analyze_recording
from rolecall.diarization.bic import BicDiarizer
from rolecall.diarization.diarizer import Diarizer, SpeakerCount, SpeakerTrack
from rolecall.diarization.embedding import EmbeddingModel, load_embedding_model
from rolecall.diarization.identification import SpeakerEmbedding, SpeakerMatch, embed_speaker, match_speakers
from rolecall.diarization.neural import NeuralDiarizer

__all__ = [
    "BicDiarizer",
    "ChannelAnalysis",
    "Diarizer",
    "EmbeddingModel",
    "NeuralDiarizer",
    "SpeakerCount",
    "SpeakerEmbedding",
    "SpeakerMatch",
    "SpeakerTrack",
    "analyze_recording",
    "embed_speaker",
    "load_embedding_model",
    "match_speakers",
]
