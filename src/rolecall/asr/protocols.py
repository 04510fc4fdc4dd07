"""The interfaces between a speech recognition model and its callers."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, Self

from rolecall.asr.records import DecodedWindow, EncoderOutput, LowerOutput, SearchOptions
from rolecall.asr.tokenizer import Tokenizer
from rolecall.audio.window import Window
from rolecall.utils.arrays import Floats, Ints
from rolecall.utils.spill import SpillFile


class Transducer(Protocol):
    """The prediction and joint networks of a token-and-duration transducer, as search and alignment call them."""

    tokenizer: Tokenizer

    def predict(self, tokens: Ints, states: Floats) -> Floats:
        """Advance `states` (batch, STATE_DIM) by `tokens` (batch,). A state's first JOINT_DIM values are its output."""

    def join(self, sums: Floats, mask: Floats) -> tuple[Floats, Floats]:
        """Return the log probabilities of tokens (batch, vocabulary + blank) and durations (batch, DURATION_COUNT).

        `sums` is encoder plus predictor output, (batch, JOINT_DIM). `mask` is added to the token logits.
        """


class AsrModel(Transducer, Protocol):
    """A thread-safe transducer with a two-part encoder: the lower blocks are fixed, and the upper take an adapter.

    Methods that take an iterable are lazy and keep its order. Encoder outputs stay valid while `spill` is open.
    """

    identity: str
    """A hash of the weights. Stored statistics and adapters are valid for one identity only."""

    def encode_samples(self, samples: Floats) -> Floats:
        """Run the lower blocks on 16 kHz mono `samples`, and return (frames, ENCODER_DIM)."""

    def encode(self, windows: Iterable[Window], spill: SpillFile) -> Iterator[EncoderOutput]:
        """Run the whole encoder, without an adapter."""

    def encode_lower(self, windows: Iterable[Window], spill: SpillFile) -> Iterator[LowerOutput]:
        """Run the lower blocks."""

    def encode_upper(self, windows: Iterable[LowerOutput], spill: SpillFile) -> Iterator[EncoderOutput]:
        """Run the upper blocks, each window with the adapter of its `conditioning`."""

    def reencode_with_steering(self, windows: Iterable[EncoderOutput], spill: SpillFile) -> Iterator[EncoderOutput]:
        """Run the upper blocks again with more steering against blanks, for windows whose speech was skipped."""

    def decode(self, windows: Iterable[EncoderOutput], options: SearchOptions) -> Iterator[DecodedWindow]:
        """Run the beam search. One encoder output can be decoded repeatedly with different `options`."""

    def to_serial(self) -> Self:
        """Return a view that shares the weights and runs in the calling thread, so that it never waits for the pool."""

    def map_parallel[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Map `function` over `items` on the model's thread pool, with bounded read-ahead so that memory stays flat."""
