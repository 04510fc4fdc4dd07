"""The `AsrModel` implementation."""

import copy
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import batched, chain, groupby
from pathlib import Path
from typing import Self

import numpy as np

from rolecall.asr.decoding.boost_discounting import discount_boosts
from rolecall.asr.decoding.search import beam_search
from rolecall.asr.dimensions import FRAME_SECONDS, LOWER_BLOCK_COUNT
from rolecall.asr.parakeet.cache import get_converted_directory
from rolecall.asr.parakeet.checkpoint import TOKENIZER_FILE
from rolecall.asr.parakeet.features import Spectrogram, compute_log_mel
from rolecall.asr.parakeet.steering import add_extra_steering
from rolecall.asr.records import Adapter, DecodedWindow, EncoderOutput, LowerOutput, SearchOptions
from rolecall.asr.sessions import is_gpu_usable, load_session
from rolecall.asr.tokenizer import Tokenizer
from rolecall.audio.timeline import Timeline
from rolecall.audio.window import SAMPLE_RATE, Window
from rolecall.lattice.graph import Lattice
from rolecall.utils.arrays import Floats, Ints, warm_up_numba
from rolecall.utils.cpu import get_cpu_count
from rolecall.utils.spill import SpillFile

_MAX_WORKERS = 4
"""Each worker takes about 150 MB. Further threads share the work within a window."""
_MAX_PACK_SECONDS = 14.0
"""Short windows are encoded together up to this duration. Beyond it, attention costs more than reading the weights."""
_DECODE_BATCH_SIZE = 4


class ParakeetModel:
    """Parakeet TDT 0.6b. `AsrModel` documents the methods that implement it.

    Args:
        model: A checkpoint directory in transformers' format. None uses the default, downloading it on first use.
        threads: The CPU thread count. None uses every CPU available to the process.
    """

    def __init__(self, model: Path | None = None, threads: int | None = None) -> None:
        threads = threads or get_cpu_count()
        gpu = is_gpu_usable()
        directory = get_converted_directory(model, int8=not gpu)
        metadata = json.loads((directory / "model.json").read_bytes())
        self.identity: str = metadata["identity"]
        self.tokenizer = Tokenizer(metadata["pieces"], directory / TOKENIZER_FILE)
        self._worker_count = min(threads, _MAX_WORKERS)
        self._is_serial = False
        self._pool = ThreadPoolExecutor(self._worker_count, "rolecall")
        intra_op_threads = threads - self._worker_count + 1  # the calling worker is one, and the others are shared
        encoder_sessions = self._pool.map(
            lambda name: load_session(directory / f"{name}.onnx", intra_op_threads, gpu=gpu), ["upper", "lower"]
        )
        self._predictor, self._joint = (load_session(directory / f"{name}.onnx", 1) for name in ("predictor", "joint"))
        warm_up_numba()
        self._upper, self._lower = encoder_sessions

    def encode_samples(self, samples: Floats) -> Floats:
        padding = max(round(FRAME_SECONDS * SAMPLE_RATE) - len(samples), 0)
        return self.encode_features(compute_log_mel(np.pad(samples, (0, padding))))

    def encode_features(self, features: Floats) -> Floats:
        """Run the lower blocks on log-mel `features` (time, MEL_COUNT), and return (frames, ENCODER_DIM)."""
        output: Floats = self._lower.run([f"block{LOWER_BLOCK_COUNT}"], {"features": features.astype(np.float32)})[0]
        return output

    def run_upper_blocks(self, intermediate: Floats, adapter: Adapter | None = None) -> Floats:
        """Map (frames, ENCODER_DIM) to (frames, JOINT_DIM). The tensors in `adapter` override the model's."""
        return self.run_upper_blocks_packed([intermediate], adapter)[0]

    def run_upper_blocks_packed(self, intermediates: Sequence[Floats], adapter: Adapter | None = None) -> list[Floats]:
        """Like `run_upper_blocks`, in one pass for several windows of at most MAX_FRAMES in total."""
        lengths = [len(intermediate) for intermediate in intermediates]
        window_ids = np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)
        inputs = {"hidden": np.concatenate(intermediates, dtype=np.float32), "window": window_ids, **(adapter or {})}
        return np.split(self._upper.run(None, inputs)[0], np.cumsum(lengths[:-1], dtype=int))

    def predict(self, tokens: Ints, states: Floats) -> Floats:
        next_states: Floats = self._predictor.run(None, {"token": tokens, "state": states})[0]
        return next_states

    def join(self, sums: Floats, mask: Floats) -> tuple[Floats, Floats]:
        tokens, durations = self._joint.run(None, {"sum": sums, "mask": mask})
        return tokens, durations

    def encode(self, windows: Iterable[Window | Spectrogram], spill: SpillFile) -> Iterator[EncoderOutput]:
        return self.encode_upper(self.encode_lower(windows, spill), spill)

    def encode_lower(self, windows: Iterable[Window | Spectrogram], spill: SpillFile) -> Iterator[LowerOutput]:
        def encode_window(window: Window | Spectrogram) -> LowerOutput:
            if isinstance(window, Spectrogram):
                intermediate = self.encode_features(window.features)
            else:
                intermediate = self.encode_samples(window.samples)
            return LowerOutput(window.channel, window.timeline, spill.put(intermediate.astype(np.float16)))

        return self.map_parallel(encode_window, windows)

    def encode_upper(self, windows: Iterable[LowerOutput], spill: SpillFile) -> Iterator[EncoderOutput]:
        def encode_pack(pack: list[LowerOutput]) -> list[EncoderOutput]:
            conditioning, intermediates = pack[0].conditioning, [window.intermediate.read() for window in pack]
            outputs = self.run_upper_blocks_packed(intermediates, conditioning.adapter)
            finals = (spill.put(output.astype(np.float16)) for output in outputs)
            return [
                EncoderOutput(window.channel, window.timeline, window.intermediate, final, conditioning=conditioning)
                for window, final in zip(pack, finals, strict=True)
            ]

        return chain.from_iterable(self.map_parallel(encode_pack, _pack_windows(windows)))

    def reencode_with_steering(self, windows: Iterable[EncoderOutput], spill: SpillFile) -> Iterator[EncoderOutput]:
        def reencode_window(window: EncoderOutput) -> EncoderOutput:
            final = self.run_upper_blocks(window.intermediate.read(), add_extra_steering(window.conditioning.adapter))
            return replace(window, final=spill.put(final.astype(np.float16)), has_extra_steering=True)

        return self.map_parallel(reencode_window, windows)

    def decode(self, windows: Iterable[EncoderOutput], options: SearchOptions) -> Iterator[DecodedWindow]:
        def decode_batch(batch: list[EncoderOutput]) -> list[DecodedWindow]:
            trie = batch[0].conditioning.biasing_trie or options.biasing_trie
            lattices = beam_search(self, [window.final.read() for window in batch], replace(options, biasing_trie=trie))
            return [
                DecodedWindow(window, _to_recording_time(discount_boosts(lattice, trie), window.timeline))
                for window, lattice in zip(batch, lattices, strict=True)
            ]

        for decoded_batch in self.map_parallel(decode_batch, self._batch_windows(windows)):
            yield from decoded_batch

    def to_serial(self) -> Self:
        view = copy.copy(self)
        view._is_serial, view._worker_count = True, 1
        return view

    def map_parallel[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        if self._is_serial:
            yield from map(function, items)
            return
        # Executor.map(buffersize=...) fills its buffer before it yields, which would stall an incremental source.
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(self._pool.submit(function, item))
                while pending and (len(pending) > 2 * self._worker_count or pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

    def _batch_windows(self, windows: Iterable[EncoderOutput]) -> Iterator[list[EncoderOutput]]:
        """Batch consecutive windows that share a biasing trie. A partial batch is split among the workers."""
        for _, group in groupby(windows, key=lambda window: id(window.conditioning.biasing_trie)):
            for batch in batched(group, _DECODE_BATCH_SIZE, strict=False):
                size = len(batch) if len(batch) == _DECODE_BATCH_SIZE else -(-len(batch) // self._worker_count)
                yield from map(list, batched(batch, size, strict=False))


def _pack_windows(windows: Iterable[LowerOutput]) -> Iterator[list[LowerOutput]]:
    pack: list[LowerOutput] = []
    for window in windows:
        is_full = sum(member.timeline.duration + FRAME_SECONDS for member in (*pack, window)) > _MAX_PACK_SECONDS
        if pack and (is_full or window.conditioning is not pack[0].conditioning):
            yield pack
            pack = []
        pack.append(window)
    if pack:
        yield pack


def _to_recording_time(lattice: Lattice, timeline: Timeline) -> Lattice:
    start, end = timeline.to_spans(lattice.start, lattice.end)
    return replace(lattice, start=start, end=end)
