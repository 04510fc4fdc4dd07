"""Listing, searching, ranking, reporting on and importing the stored recordings."""

import csv
import io
import os
import shutil
from dataclasses import replace
from datetime import datetime

import pytest

from rolecall.errors import UsageError
from rolecall.formats import render
from rolecall.library import Supervision
from rolecall.server.importing import import_directory
from tests.library.factories import store_contribution
from tests.server.fakes import EXAMPLE_AUDIO, RULES, build_transcript, write_output_directory
from tests.server.helpers import rename_roles, rename_speaker, replace_word, wait_until


@pytest.fixture
def output_directory(tmp_path):
    return write_output_directory(tmp_path / "calls", 5)


@pytest.fixture
def server(start_server, output_directory):
    return start_server(imports=[output_directory])


@pytest.fixture
def paths(client):
    """Each recording's URL path, oldest first."""
    rows = client.get("/api/archive", params={"descending": False}).json()["recordings"]
    return [f"/api/recordings/{row['id']}" for row in rows]


def test_list_is_filtered_sorted_and_paged(client, paths):
    client.send_correction(paths[1], rename_speaker("Speaker 1", "Maria"))
    client.send_correction(paths[3], rename_roles("banker", "client"))
    assert client.list_names() == ["call-4", "call-3", "call-2", "call-1", "call-0"]
    assert client.list_names(sort="name", descending=False, offset=2, limit=2) == ["call-2", "call-3"]
    assert client.list_names(since="2026-01-02", until="2026-01-03") == ["call-2", "call-1"]
    assert client.list_names(speaker="maria") == client.list_names(name="call 1") == ["call-1"]
    assert client.list_names(role="banker") == ["call-3"]
    assert client.list_names(review="unreviewed") == ["call-4", "call-2", "call-0"]
    assert client.get("/api/archive", params={"since": "soon"}).status_code == 400


def test_search_follows_corrections_and_deletions(client, paths):
    client.send_correction(paths[1], replace_word("train", "Eurostar"))
    (hit,) = client.search("a eurostar")
    assert (hit["recording"], hit["start"], hit["role"], hit["text"]) == ("call-1", 8.5, "customer", "a Eurostar")
    assert client.search("eurostar", role="agent") == []
    client.delete(paths[1])
    assert client.search("eurostar") == []


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_bytes(b"damaged" * 1000)])
def test_lost_index_is_rebuilt(server, start_server, damage):
    server.stop()
    damage(server.recordings_directory / "index.sqlite")
    assert len(start_server().client.search("travel desk")) == 5


def test_rules_filter_the_list_appear_in_the_report_and_survive_a_restart(server, client, paths, start_server):
    client.send_correction(paths[2], replace_word("help", "bother"))
    assert "line 1" in client.put("/api/archive/rules", json={"text": "nonsense"}).json()["error"]["message"]
    client.put("/api/archive/rules", json={"text": RULES}).raise_for_status()
    assert wait_until(lambda: client.list_names(outcome="failed")) == ["call-2"]
    server.stop()
    report = start_server().client.get("/api/archive/report/csv", params={"outcome": "failed"}).content
    rows = list(csv.reader(io.StringIO(report.decode("utf-8-sig"))))[1:]
    assert rows
    assert all("call-2" in row for row in rows), rows
    assert any("failed" in row for row in rows), rows


def test_review_queue_puts_uncertain_words_of_little_corrected_voices_first(server, client, paths):
    store_contribution(server.library, "Ann", "first", supervision=Supervision.CORRECTED)
    store_contribution(server.library, "Ben", "second")
    for name in ("Ann", "Ben"):
        document = render(build_transcript(f"with {name}"), "json").replace("Speaker 2", name)
        client.upload(document.encode(), f"with {name}.json").raise_for_status()
    client.upload(render(build_transcript("long", 16), "json").encode(), "long.json")
    client.send_correction(paths[0])
    queue = client.get("/api/archive/review").json()
    assert [row["name"] for row in queue["recordings"][:3]] == ["long", "with Ben", "with Ann"]
    assert "call-0" not in [row["name"] for row in queue["recordings"]]
    (passage,) = queue["recordings"][1]["passages"]
    assert (passage["speaker"], [word["text"] for word in passage["words"] if word["is_uncertain"]]) == (
        "Ben",
        ["train"],
    )


def test_import_reads_audio_in_place_and_never_changes_the_directory(server, client, paths, output_directory):
    assert [client.get(f"{path}/audio").status_code for path in paths[:2]] == [200, 404]
    assert client.send_correction(paths[1]).status_code == 200
    assert client.wait_until_idle(paths[1])["problem"] is None
    before = {path: path.read_bytes() for path in output_directory.iterdir()}
    client.delete(paths[0])
    assert {path: path.read_bytes() for path in output_directory.iterdir()} == before
    assert not server.transcriber.calls


def test_second_import_adds_new_and_changed_files_and_keeps_corrections(
    server, client, paths, output_directory, start_server, caplog
):
    client.send_correction(paths[0], replace_word("train", "Eurostar"))
    server.stop()
    for name in ("call-0", "call-1", "new"):
        path = output_directory / f"{name}.json"
        path.write_text(render(build_transcript(name), "json").replace("train", "ferry"), "utf-8")
        os.utime(path, (0, datetime(2026, 6, 1).timestamp()))
    (output_directory / "broken.json").write_text("{")
    client = start_server(imports=[output_directory]).client
    assert len(client.list_names()) == 6
    assert {hit["recording"] for hit in client.search("a ferry")} == {"call-1", "new"}
    assert "Eurostar" in client.get_transcript(paths[0])["turns"][1]["text"]
    assert "broken.json" in caplog.text


def test_import_finds_audio_through_the_manifest(tmp_path, start_server):
    from rolecall.batch.manifest import Manifest, ManifestEntry

    directory = tmp_path / "out"
    directory.mkdir()
    shutil.copy(EXAMPLE_AUDIO, tmp_path / "elsewhere.opus")
    (directory / "call.v2.json").write_text(render(build_transcript("call.v2"), "json"), "utf-8")
    with (manifest := Manifest(directory)).transaction():
        manifest.upsert_entry(
            ManifestEntry(tmp_path.joinpath("call.v2").relative_to(tmp_path), "../elsewhere.opus", 0, 0, "")
        )
    server = start_server(imports=[directory])
    assert [(row["name"], row["has_audio"]) for row in server.client.list_recordings()] == [("call.v2", True)]
    with pytest.raises(UsageError, match="not a directory"):
        list(import_directory(server.service.store, tmp_path / "missing", None))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_uploaded_transcript_is_stored_with_its_audio_and_not_transcribed(start_server, encoding):
    server = start_server()
    document = render(replace(build_transcript(), notes=("imported",)), "json").encode(encoding)
    files = {"file": ("call.opus", EXAMPLE_AUDIO.read_bytes()), "transcript": ("call.json", document)}
    status = server.client.post("/api/recordings", files=files).json()
    assert (status["state"], status["has_audio"], server.transcriber.calls) == ("done", True, [])
    assert server.client.get_transcript(f"/api/recordings/{status['id']}")["notes"] == ["imported"]
    assert server.client.upload(b"[1]", "list.json").json()["error"]["message"].startswith("list.json: not a Rolecall")
