"""The review application in a browser."""

import pytest

from rolecall.errors import AudioError
from rolecall.server.access import AccessPolicy
from tests.library.factories import store_contribution
from tests.server.fakes import (
    EXAMPLE_AUDIO,
    LINES,
    FakeTranscriber,
    build_transcript,
    make_similar_embedding,
    write_output_directory,
)
from tests.server.helpers import wait_until

expect = pytest.importorskip("playwright.sync_api").expect
MARKUP = "<img/src=x/onerror=alert(1)>"


def test_upload_progress_training_export_and_deletion(page, server):
    server.transcriber.unblocked.clear()
    page.goto(server.url)
    page.get_by_label("Role pack").select_option("clinical")
    drop = """([bytes, name]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        document.querySelector(".drop").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    page.evaluate(drop, [list(EXAMPLE_AUDIO.read_bytes()), "<b>monday.opus"])
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "0.5")
    server.transcriber.unblocked.set()
    page.get_by_role("link", name="<b>monday").click()
    assert server.transcriber.calls[0][2]["roles"] == "clinical"

    page.get_by_role("button", name="Approve").click()
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.suggested_filename.endswith("monday.html")
    assert download.value.path().stat().st_size > 100_000

    page.get_by_role("link", name="Roles").click()
    page.get_by_label("<b>monday").uncheck()
    expect(page.get_by_role("button", name="Train roles")).to_be_disabled()
    page.get_by_label("agent, customer").check()
    page.get_by_role("button", name="Train roles").click()
    expect(page.get_by_text("In the pack")).to_be_visible()
    page.get_by_role("link", name="Recordings").click()
    expect(page.get_by_label("Role pack")).to_have_value("reviewed")
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No recordings yet")).to_be_visible()
    assert not list(server.recordings_directory.glob("*.upload"))


def choose_files(page, *paths):
    page.locator("input[type=file]").first.set_input_files(paths)


def submit_dialog(page, label):
    page.get_by_role("dialog").get_by_role("button", name=label).click()


def test_page_prompts_for_api_key_and_says_when_it_is_wrong(page, start_server):
    server = start_server(policy=AccessPolicy(api_key="secret"))
    page.goto(server.url)
    expect(page.get_by_role("dialog")).not_to_contain_text("not correct")
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("dialog")).to_contain_text("That API key is not correct")
    page.keyboard.type("secret\n")
    choose_files(page, EXAMPLE_AUDIO)
    page.get_by_role("link", name="synthetic-call").click()
    expect(page.get_by_role("button", name="Play", exact=True)).to_be_enabled()
    assert server.transcriber.calls[0][1] == EXAMPLE_AUDIO.read_bytes()


def test_printed_address_signs_in_every_tab_and_loses_its_token(page, start_server):
    server = start_server(policy=AccessPolicy(token="printed"))
    page.goto(f"{server.url}/?token=printed#/voices")
    expect(page.get_by_text("No voices yet")).to_be_visible()
    assert page.url == f"{server.url}/#/voices"
    other_tab = page.context.new_page()
    other_tab.goto(server.url)
    expect(other_tab.get_by_text("No recordings yet")).to_be_visible()


def test_options_survive_navigation_and_reach_the_upload(page, server):
    page.goto(server.url)
    page.get_by_label("Redact").check()
    page.get_by_label("Language").select_option(label="German")
    page.get_by_role("link", name="Voices").click()
    expect(page.get_by_text("No voices yet")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Redact")).to_be_checked()
    page.reload()
    choose_files(page, EXAMPLE_AUDIO, EXAMPLE_AUDIO)
    expect(page.get_by_text("Duplicate of synthetic-call")).to_be_visible()
    options = wait_until(lambda: server.transcriber.calls)[0][2]
    assert (options["redact"], options["language"]) == (True, "de")


def test_uploads_wait_for_a_stopped_server(page, server, start_server):
    page.goto(server.url)
    expect(page.get_by_text("No recordings yet")).to_be_visible()
    server.stop()
    choose_files(page, *({"name": f"{index}.wav", "mimeType": "", "buffer": b"%d" % index} for index in range(3)))
    expect(page.get_by_text("Waiting for the server")).to_be_visible()
    page.get_by_role("button", name="Cancel 1.wav").click()
    expect(page.locator("#messages")).to_be_empty()
    transcriber = start_server(port=server.port).transcriber
    expect(page.get_by_role("region", name="Recordings").get_by_role("link")).to_have_count(2)
    assert [name for name, _, _ in transcriber.calls] == ["0", "2"]


def test_retry_offers_the_options_and_errors_do_not_outlive_their_cause(page, start_server):
    def fail(name):
        raise AudioError(f"/srv/data/{name}.wav: `channel_roles` names 3 roles")

    server = start_server(FakeTranscriber(fail))
    server.client.add_recording(channel_roles="a,b,c")
    server.transcriber.transcript_factory = build_transcript
    page.goto(server.url)
    expect(page.locator("td .problem")).to_have_text("call.wav: “Role on each channel” names 3 roles")
    page.get_by_role("button", name="Retry call").click()
    field = page.get_by_role("dialog").get_by_label("Role on each channel")
    expect(field).to_have_value("a,b,c")
    field.fill("a,")
    submit_dialog(page, "Retry")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("needs a role for each channel")
    field.fill("")
    submit_dialog(page, "Retry")
    expect(page.get_by_role("link", name="call")).to_be_visible()
    expect(page.locator(".problem")).to_have_count(0)
    page.evaluate("showError('Failed')")
    page.get_by_role("link", name="Voices").click()
    expect(page.locator("#messages")).to_be_empty()


def test_back_restores_the_filter_page_and_position_and_a_hit_plays(page, start_server, tmp_path):
    server = start_server(imports=[write_output_directory(tmp_path / "calls", 90)])
    page.goto(server.url)
    page.get_by_label("Sort").select_option(label="Oldest first")
    expect(page.locator("td a").first).to_have_text("call-0")
    page.get_by_role("button", name="Next").click()
    link = page.get_by_role("link", name="call-80")
    link.scroll_into_view_if_needed()
    position = link.bounding_box()
    link.click()
    expect(page.locator(".word").first).to_be_visible()
    page.go_back()
    expect(link).to_be_focused()
    assert link.bounding_box() == position
    expect(page.locator(".pager")).to_contain_text("51\N{EN DASH}90 of 90")

    page.get_by_label("To", exact=True).fill("2026-01-01")
    page.get_by_role("searchbox").fill("leave in the morning")
    expect(page.locator("mark")).to_have_text(["leave in the morning?"])
    page.evaluate("addEventListener('seeked', ({target}) => { window.seekedTo ??= target.currentTime }, true)")
    page.locator("mark").click()
    assert page.wait_for_function("() => window.seekedTo").json_value() >= 17
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    assert "t=17.00" in page.url


def test_directory_import_rules_report_and_review_queue(page, server, tmp_path):
    directory = write_output_directory(tmp_path / "calls", 2)
    (directory / "call-1.txt").write_text("ignored")
    page.goto(server.url)
    page.locator("input[webkitdirectory]").set_input_files(directory)
    expect(page.get_by_role("status")).to_have_text("2 recordings")
    assert {row["name"]: row["has_audio"] for row in server.client.list_recordings()} == {
        "call-0": True,
        "call-1": False,
    }
    assert not server.transcriber.calls

    page.get_by_role("link", name="Report").click()
    page.get_by_role("button", name="Rules").click()
    page.get_by_role("textbox", name="Rules").fill(f'[[rule]]\nname = "{MARKUP}"\nnever_says = ["Friday"]\n')
    submit_dialog(page, "Save")
    report = page.frame_locator("iframe")
    expect(report.locator("body")).to_contain_text(MARKUP)
    report.locator("a[href*='?t=']").first.click()
    expect(page.locator(".word").first).to_be_visible()

    page.get_by_role("link", name="Review").click()
    expect(page.locator("article mark")).to_have_text(["train", "train"])
    page.get_by_role("link", name="Recordings").click()
    expect(page.locator(".pills a")).to_have_text([f"✕ {MARKUP}"] * 2)
    assert page.locator("img").count() == 0


def test_voice_page_refreshes_itself_and_confirms_a_suggestion(page, server):
    server.transcriber.embeddings["call", "Speaker 1"] = make_similar_embedding(MARKUP, 0.77)
    recording_path = server.client.add_recording()
    page.goto(f"{server.url}/#/voices")
    expect(page.get_by_text("No voices yet")).to_be_visible()
    store_contribution(server.library, MARKUP, "monday")
    page.get_by_role("link", name=MARKUP).click()
    store_contribution(server.library, MARKUP, "tuesday")
    expect(page.get_by_role("region", name="Learned from").locator("tbody tr")).to_contain_text(["tuesday", "monday"])
    page.get_by_role("button", name=f"Yes Speaker 1 is {MARKUP}").click()
    expect(page.get_by_role("region", name="Speaks in")).to_contain_text("call")
    assert server.client.get(recording_path).json()["speakers"] == [MARKUP, "Speaker 2"]


def test_every_page_fits_a_phone(page, start_server):
    def fail_long_name(name):
        if len(name) > 50:
            raise AudioError(f"{name}.opus: unreadable")
        return build_transcript(name)

    server = start_server(FakeTranscriber(fail_long_name))
    server.client.send_correction(server.client.add_recording())
    server.client.add_recording(name="x" * 90 + ".opus")
    store_contribution(server.library, "Maria " * 10, "sample")
    page.set_viewport_size({"width": 360, "height": 740})
    for route, heading in (
        ("", "Recordings"),
        ("review", "Review"),
        ("report", "Report"),
        ("roles", "Roles"),
        ("voices/1", "Maria"),
        ("voices", "Voices"),
    ):
        page.goto(f"{server.url}/#/{route}")
        expect(page.locator("h1")).to_contain_text(heading)
        edges = page.locator("button:visible, a:visible").evaluate_all(
            "all => all.map(e => e.getBoundingClientRect().right)"
        )
        assert max(edges) <= 360, route
        assert page.locator("nav").bounding_box()["height"] < 50


def test_the_openapi_page_works_without_a_network(page, server):
    page.goto(f"{server.url}/docs")
    page.get_by_text("Create Transcription").click()
    page.get_by_text("Try it out").click()
    page.locator("input[type=file]").set_input_files(EXAMPLE_AUDIO)
    with page.expect_response("**/transcriptions") as captured:
        page.get_by_role("button", name="Execute").click()
    assert captured.value.json()["text"] == " ".join(LINES)
