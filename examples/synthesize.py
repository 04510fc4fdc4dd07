"""Rebuilds synthetic-call.opus and its reference: `python -m examples.synthesize`.

The script is model-written and the voices are Piper's. The agent is on the left channel.
"""

import json
from pathlib import Path

import av
import numpy as np

from corpora.synthesis import synthesize_speech
from rolecall.audio.window import SAMPLE_RATE

SIDES = {"agent": (0, "ljspeech"), "customer": (1, "john")}
SCRIPT = [
    ("agent", "Good morning, you have reached the travel desk. How can I help you?"),
    ("customer", "Hi. I booked a train for Friday, and I need to change it to Saturday."),
    ("agent", "Of course. Would you like to leave in the morning or in the afternoon?"),
    ("customer", "In the morning, please. Do I have to pay anything?"),
    ("agent", "No, there is no charge. I have sent you a new ticket. Is there anything else I can do for you?"),
    ("customer", "No, that's all I needed. Thank you very much."),
]
GAP_SECONDS = 0.6


def main():
    name = "synthetic-call"
    parts, reference, time = [np.zeros((2, round(GAP_SECONDS * SAMPLE_RATE)), np.float32)], [], GAP_SECONDS
    for role, text in SCRIPT:
        channel, voice = SIDES[role]
        speech = 0.5 * synthesize_speech(text, voice)
        part = np.zeros((2, len(speech)), np.float32)
        part[channel] = speech
        parts += [part, parts[0]]
        end = time + len(speech) / SAMPLE_RATE
        times = {"start_time": round(time, 2), "end_time": round(end, 2)}
        reference.append({"session_id": name, "speaker": voice, "role": role, **times, "words": text})
        time = end + GAP_SECONDS
    output_directory = Path(__file__).parent
    (output_directory / f"{name}.seglst.json").write_text(json.dumps(reference, indent=1) + "\n")
    with av.open(output_directory / f"{name}.opus", "w") as container:
        container.metadata["comment"] = "Synthetic speech: Piper voices reading a model-written script."
        stream = container.add_stream("libopus", SAMPLE_RATE, layout="stereo", bit_rate=48_000)
        frame = av.AudioFrame.from_ndarray(np.concatenate(parts, axis=1), "fltp", "stereo")
        frame.sample_rate = SAMPLE_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])


if __name__ == "__main__":
    main()
