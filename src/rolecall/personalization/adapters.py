"""Loading the encoder adapter that fine-tuning stored for a voice."""

from typing import NamedTuple

import safetensors.numpy

from rolecall.asr import Adapter
from rolecall.library import Library


class StoredAdapter(NamedTuple):
    id: int | None
    """None for the unadapted encoder, whose `parameters` are empty."""
    parameters: Adapter


NO_ADAPTER = StoredAdapter(None, {})


def get_adapter_id(library: Library, voice_id: int | None) -> int | None:
    """Return the id of the voice's own adapter, or else of the library's shared one, if either exists."""
    active_ids = library.refinements.get_active_ids()
    return active_ids.get(voice_id, active_ids.get(None))


def load_adapter(library: Library, voice_id: int | None) -> StoredAdapter:
    """Load the adapter that `get_adapter_id` selects. `voice_id` is None for an unknown speaker."""
    adapter_id = get_adapter_id(library, voice_id)
    data = None if adapter_id is None else library.refinements.load_parameters(adapter_id)
    return StoredAdapter(adapter_id, safetensors.numpy.load(data) if data else {})
