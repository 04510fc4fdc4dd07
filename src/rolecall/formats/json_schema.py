"""The Pydantic schema of the JSON transcript. Unknown keys are ignored, and keys added to version 1 are optional."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StrictInt, ValidationError

from rolecall.formats.fields import MAX_TIME_SECONDS, ParseError
from rolecall.redaction import is_masked, record_masks
from rolecall.transcript import Speaker, Transcript, Turn, Word

type _Number = Annotated[float, Field(strict=True, gt=-MAX_TIME_SECONDS, lt=MAX_TIME_SECONDS)]
type _NullableArray[T] = Annotated[tuple[T, ...], BeforeValidator(lambda value: () if value is None else value)]


def _convert_to(record_type: type) -> AfterValidator:
    """Return a validator that replaces a model with the `record_type` of the same fields."""
    return AfterValidator(lambda model: record_type(**vars(model)))


class _WordSchema(BaseModel):
    text: str
    start: _Number
    end: _Number
    confidence: _Number
    alternatives: _NullableArray[str] = ()


class _TurnSchema(BaseModel):
    speaker: str
    start: _Number
    end: _Number
    words: tuple[Annotated[_WordSchema, _convert_to(Word)], ...]
    role: str | None = None
    channel: StrictInt


class _SpeakerSchema(BaseModel):
    name: str
    role: str | None = None
    confidence: _Number | None = None
    evidence: _NullableArray[str] = ()
    match_score: _Number | None = None
    intervals: _NullableArray[tuple[_Number, _Number]] = ()


class _TranscriptSchema(BaseModel):
    name: str
    duration: _Number
    turns: tuple[Annotated[_TurnSchema, _convert_to(Turn)], ...]
    speakers: tuple[Annotated[_SpeakerSchema, _convert_to(Speaker)], ...]
    language: str | None = None
    pack: str | None = None
    notes: _NullableArray[str] = ()
    recorded_at: str | None = None
    is_redacted: bool = False
    masked_intervals: _NullableArray[tuple[_Number, _Number]] = ()


def validate_transcript(document: Any) -> Transcript:
    """Convert the parsed JSON `document`. Raises `ParseError` with the path of the first invalid value."""
    try:
        transcript = Transcript(**vars(_TranscriptSchema.model_validate(document)))
    except ValidationError as error:
        detail = error.errors()[0]
        cause = detail["msg"].lower().replace("tuple", "array").partition(" or instance of")[0]
        raise ParseError(0, f'"{".".join(map(str, detail["loc"]))}" is invalid ({cause}); correct it') from None
    has_unrecorded_masks = not transcript.is_redacted and any(map(is_masked, transcript.words))  # as version 0.1 wrote
    return record_masks(transcript) if has_unrecorded_masks else transcript
