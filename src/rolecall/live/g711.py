"""G.711 decoding, with tables from FFmpeg."""

from functools import cache
from typing import Literal

import av
import numpy as np
from numpy.typing import NDArray

G711_SAMPLE_RATE = 8_000


def decode_g711(data: bytes, law: Literal["mulaw", "alaw"]) -> NDArray[np.int16]:
    return _load_table(law)[np.frombuffer(data, np.uint8)]


@cache
def _load_table(law: Literal["mulaw", "alaw"]) -> NDArray[np.int16]:
    decoder = av.AudioCodecContext.create(f"pcm_{law}", "r")
    assert isinstance(decoder, av.AudioCodecContext)
    decoder.sample_rate, decoder.layout = G711_SAMPLE_RATE, av.AudioLayout("mono")
    return np.array(decoder.decode(av.Packet(bytes(range(256))))[0].to_ndarray()[0], np.int16)
