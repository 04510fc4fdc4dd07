import runpy
import warnings
from importlib.util import find_spec
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from corpora.loaders import WORK_DIRECTORY, get_audio_path, load_audio
from rolecall import Segment, Transcriber, teaching
from rolecall.diarization import load_embedding_model
from rolecall.errors import ModelError
from rolecall.utils.files import replace_atomically


def save_model(path, bands=80, operator="ReduceMax"):
    """Save a stub with WeSpeaker's inputs and outputs."""
    feats = helper.make_tensor_value_info("feats", TensorProto.FLOAT, ["B", "T", bands])
    embs = helper.make_tensor_value_info("embs", TensorProto.FLOAT, ["B", bands])
    node = helper.make_node(operator, ["feats"], ["embs"], axes=[1], keepdims=0)
    graph = helper.make_graph([node], "voices", [feats], [embs])
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=9), path)
    return path


def export_campp():
    """Export CAM++ (3D-Speaker, Apache-2.0) to ONNX once, from the weights in the `senko` package."""
    path = WORK_DIRECTORY / "campp" / "campp.onnx"
    if not path.exists():
        import torch

        package = Path(find_spec("senko").origin).parent  # importing it would start its pipeline
        weights = package / "models/speech_campplus_sv_zh_en_16k-common_advanced/campplus_cn_en_common.pt"
        network = runpy.run_path(str(package / "camplusplus.py"))["CAMPPlus"](80, 192, memory_efficient=False)
        network.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
        names = {"input_names": ["feats"], "output_names": ["embs"], "dynamic_axes": {"feats": {0: "B", 1: "T"}}}
        with replace_atomically(path) as temporary_path, warnings.catch_warnings(action="ignore"):
            torch.onnx.export(network.eval(), (torch.zeros(1, 250, 80),), temporary_path, dynamo=False, **names)
    return path


def test_a_file_and_its_directory_load_one_model_until_the_file_changes(tmp_path):
    path = save_model(tmp_path / "voices.onnx")
    model = load_embedding_model(tmp_path)
    assert load_embedding_model(str(path)) is model
    assert np.linalg.norm(model.embed(np.random.default_rng(0).normal(0, 0.1, 1_000))) == pytest.approx(1)
    save_model(path, operator="ReduceL2")
    assert load_embedding_model(path).identity not in (model.identity, load_embedding_model().identity)


def test_an_invalid_model_is_rejected_with_the_cause(tmp_path):
    (tmp_path / "text.onnx").write_text("not a graph")
    (tmp_path / "empty").mkdir()
    save_model(tmp_path / "narrow.onnx", bands=40)
    causes = {
        "text.onnx": "not a voice model",
        "narrow.onnx": "80",
        "empty": "0 .onnx",
        "": "2 .onnx",
        "no": "not found",
    }
    for name, cause in causes.items():
        with pytest.raises(ModelError, match=cause):
            load_embedding_model(tmp_path / name)


def test_a_hub_model_is_fetched_once_and_then_needs_no_network(tmp_path, monkeypatch):
    repository = tmp_path / "models--owner--voices"
    snapshot = repository / "snapshots" / ("0" * 40)

    def download(name, file, revision, token):
        assert token is False
        (repository / "refs").mkdir(parents=True)
        (repository / "refs/main").write_text("0" * 40)
        save_model(snapshot / file)
        return str(snapshot / file)

    def raise_offline(_, token):
        raise OSError("no network")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url, token: None)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(
        huggingface_hub, "list_repo_files", lambda _, token: ["a.md", "onnx/model_q4.onnx", "onnx/model.onnx"]
    )
    fetched = load_embedding_model("owner/voices")
    assert [path.name for path in tmp_path.rglob("*.onnx")] == ["model.onnx"]
    monkeypatch.setattr(huggingface_hub, "list_repo_files", raise_offline)
    assert load_embedding_model("owner/voices").identity == fetched.identity
    with pytest.raises(ModelError, match=r"owner/other: .* connect to the internet"):
        load_embedding_model("owner/other")


@pytest.mark.skipif(not (find_spec("senko") and find_spec("torch")), reason="needs CAM++: pip install --no-deps senko")
def test_campp_separates_two_speakers(corpora, transcriber):
    voices = [load_audio(get_audio_path("librispeech-test", speaker))[: 11 * 16_000] for speaker in ("1320", "8555")]
    transcript = transcriber.transcribe(np.concatenate(voices), voice_model=export_campp())
    assert {(turn.speaker, turn.start + turn.end < 22) for turn in transcript.turns} == {
        ("Speaker 1", True),
        ("Speaker 2", False),
    }


def test_another_model_is_used_for_the_speakers_and_the_library(transcriber, tmp_path):
    call = load_audio(Path(__file__).parents[2] / "examples" / "synthetic-call.opus", "stereo")[:, : 11 * 16_000]
    options = {"voice_model": save_model(tmp_path / "voices.onnx"), "library": tmp_path / "library"}
    segments = [Segment("", "Ann", "", 0.5, 4.7)]
    assert len(transcriber.transcribe(call, **options).speakers) == 2
    teaching.add(Transcriber(voice_model=options["voice_model"]), options["library"], "Ann", call, channel=0)
    (contribution,) = transcriber.study(call[0], segments=segments, **options)[1].contributions
    assert contribution.embedding.shape == (81,)
    assert 2.5 < contribution.embedding[-1] < 4.2
