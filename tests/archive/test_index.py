import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, datetime

import pytest

from rolecall.archive import ArchiveIndex, Filters, IndexInput, Rule, parse_date, storage
from rolecall.archive.matching import find_matches, parse_phrase
from rolecall.archive.passages import build_passages
from rolecall.archive.terms import unpack_terms
from rolecall.errors import UsageError
from rolecall.utils.dates import parse_name_date
from tests.archive.helpers import create_transcript


@pytest.fixture
def index(tmp_path):
    return ArchiveIndex(tmp_path / "index.sqlite")


@pytest.fixture
def calls(index):
    for day, agent, greeting, tags in (
        (1, "Maria", "Hello", ["reviewed"]),
        (2, "Omar", "Yes", []),
        (3, "Maria", "Yes", []),
    ):
        turns = (0, "agent", f"{greeting}, which card?"), (5, "customer", "My debit card.")
        arguments = {"name": f"Harper_Valley {day}", "duration": 100 - day, "recorded_at": f"2026-03-0{day}T23:59:59"}
        index.put(IndexInput(str(day), create_transcript(*turns, agent=agent, **arguments), f"v{day}", tags=tags))
    return index


def test_candidate_selection_loses_no_match(index):
    generator = random.Random(0)
    vocabulary = ["harper", "harbor", "valley", "uh", "check", "book", "checkbook", "a", "one", "$15", "51", "can't"]

    def draw_word():
        word, *alternatives = generator.sample(vocabulary, generator.randint(1, 3))
        return f"{word}<0.5:{'|'.join(alternatives)}>" if generator.random() < 0.5 else word

    transcripts = [create_transcript((0, "agent", " ".join(draw_word() for _ in range(6)))) for _ in range(60)]
    index.put_many(IndexInput(str(number), transcript) for number, transcript in enumerate(transcripts))
    passages = [build_passages(transcript)[0] for transcript in transcripts]
    hit_count = 0
    for _ in range(200):
        query = " ".join(generator.choices(vocabulary, k=generator.randint(1, 3)))
        phrase = parse_phrase(query)
        expected = [str(number) for number, passage in enumerate(passages) for _ in find_matches(passage, phrase)]
        assert sorted(hit.key for hit in index.search(query, limit=None).hits) == sorted(expected), query
        hit_count += len(expected)
    assert hit_count > 1000


def test_hits_have_time_and_context_and_are_ranked_by_posterior(index):
    words = {"a": "Harbor<0.9:Harper>", "b": "Harper<0.7>", "c": "Harbor<0.6:Harper>", "d": "Harper"}
    index.put_many(
        IndexInput(key, create_transcript((3, "agent", f"This is {word} Valley."))) for key, word in words.items()
    )
    hits = index.search("harper").hits
    assert [(hit.key, hit.score, hit.is_exact) for hit in hits] == [
        ("d", 1, True),
        ("b", 0.7, True),
        ("c", 0.4, False),
        ("a", 0.1, False),
    ]
    hit = hits[2]
    assert (hit.start, hit.end, hit.role, hit.before, hit.text, hit.after) == (
        4,
        4.5,
        "agent",
        "This is",
        "Harbor",
        "Valley.",
    )


@pytest.mark.parametrize(
    ("filters", "expected_hits", "expected_recordings"),
    [
        (Filters(), "332211", "321"),
        (Filters(role="AGENT"), "321", "321"),
        (Filters(speaker="maria"), "31", "31"),
        (Filters(speaker="Maria", role="customer"), "", ""),
        (Filters(since=date(2026, 3, 2)), "3322", "32"),
        (Filters(since=date(2026, 3, 2), until=date(2026, 3, 2)), "22", "2"),
        (Filters(name="harper-valley-2"), "22", "2"),
        (Filters(name="%"), "", ""),
        (Filters(tags=["reviewed"]), "11", "1"),
        (Filters(rule="Greeting", outcome="passed"), "11", "1"),
        (Filters(outcome="failed"), "3322", "32"),
    ],
)
def test_filters(calls, filters, expected_hits, expected_recordings):
    calls.rules = [Rule("Greeting", "agent", says=("hello",))]
    calls.refresh_verdicts()
    assert "".join(hit.key for hit in calls.search("card", filters).hits) == expected_hits
    page = calls.list_recordings(filters)
    assert ("".join(recording.key for recording in page.recordings), page.total) == (
        expected_recordings,
        len(expected_recordings),
    )


def test_pages_partition_the_results(calls):
    pages = [calls.search("card", limit=4, offset=offset) for offset in (0, 4)]
    assert [page.has_more for page in pages] == [True, False]
    assert pages[0].hits + pages[1].hits == calls.search("card").hits
    page = calls.list_recordings(sort="duration", limit=1, offset=2)
    assert ([recording.key for recording in page.recordings], page.total) == (["3"], 3)


def test_versions_tags_and_labels_follow_changes(calls):
    calls.delete("2", "absent")
    calls.set_tags("3", ["reviewed"])
    assert calls.get_versions() == {"1": "v1", "3": "v3"}
    assert calls.list_recordings(Filters(tags=["reviewed"])).total == 2
    assert (calls.list_speakers(), calls.list_roles()) == (["Maria", "Speaker 2"], ["agent", "customer"])


def test_stored_verdicts_of_other_rules_are_not_returned(calls):
    calls.rules = [Rule("Greeting", says=("hello",))]
    calls.refresh_verdicts()
    calls.rules = [Rule("Greeting", says=("goodbye",))]
    assert calls.find_recording("1").verdicts[0].outcome == "failed"


@pytest.mark.parametrize(
    "query", ['card" OR "debit', "card*", "NEAR(card debit)", "card'; DROP TABLE recordings; --", "terms:card"]
)
def test_a_query_has_no_operators(calls, query):
    assert len(calls.search(query).hits) == (6 if query == "card*" else 0)
    assert calls.list_recordings().total == 3


@pytest.mark.parametrize("compacts", [True, False])
def test_replaced_and_deleted_text_leaves_no_trace(index, monkeypatch, compacts):
    if not compacts:
        monkeypatch.setattr(storage, "needs_compaction", lambda connection: False)
    index.rules = [Rule("Secrets", never_says=("password",))]
    generator, current, erased = random.Random(0), {}, []
    for number in range(300 if not compacts else 40):
        key, secret = str(generator.randrange(30)), "".join(generator.choices("bcdfghjklmnpqvwxz", k=12))
        erased += [current.pop(key)] if key in current else []
        if number % 5:
            text = f"password {secret} " + "and so on " * generator.choice([1, 20, 200])
            index.put(IndexInput(key, create_transcript((0, "agent", text), agent=secret.upper())))
            current[key] = secret
        else:
            index.delete(key)
    content = index.path.read_bytes().lower()
    assert [path.name for path in index.path.parent.iterdir()] == [index.path.name]
    assert index.path.stat().st_mode & 0o777 == 0o600
    assert all(secret.encode() in content and index.search(secret).hits for secret in current.values())
    assert erased and not any(secret.encode() in content for secret in erased)
    with closing(sqlite3.connect(index.path)) as connection:
        connection.execute("CREATE VIRTUAL TABLE temp.vocabulary USING fts5vocab(main, postings, row)")
        terms = {term for (term,) in connection.execute("SELECT term FROM vocabulary")}
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        documents = connection.execute("SELECT terms FROM documents WHERE substr(content, 1, 1) != x'00'").fetchall()
    assert terms == {term for (packed,) in documents for term in unpack_terms(packed).split()}


def test_concurrent_writers_lose_nothing(index):
    def put_and_search(number):
        index.put(IndexInput(str(number % 6), create_transcript((0, "agent", "hello"))))
        return len(index.search("hello").hits)

    with ThreadPoolExecutor(4) as executor:
        assert min(executor.map(put_and_search, range(18))) >= 1
    assert len(index.search("hello").hits) == 6


@pytest.mark.parametrize(
    ("recorded_at", "name", "expected"),
    [
        ("2026-03-14T23:30:00-05:00", "2020-01-02", datetime(2026, 3, 14, 23, 30)),
        (None, "call 2020-01-02", datetime(2020, 1, 2)),
        ("yesterday", "call", datetime(2019, 5, 6)),
    ],
)
def test_the_date_comes_from_metadata_then_name_then_caller(index, recorded_at, name, expected):
    transcript = create_transcript((0, "agent", "hello"), name=name, recorded_at=recorded_at)
    index.put(IndexInput("key", transcript, recorded_at=datetime(2019, 5, 6)))
    assert index.search("hello").hits[0].recorded_at == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("call_2026-03-14_09-30-05", "2026-03-14 09:30:05"),
        ("20260314093005", "2026-03-14 09:30:05"),
        ("GMT20260314-093005_Recording", "2026-03-14 09:30:05"),
        ("out-5551234567-201-20260314-093005-1773480605.12", "2026-03-14 09:30:05"),
        ("WhatsApp Audio 2026-03-14 at 9.30.05 PM", "2026-03-14 21:30:05"),
        ("2026-03-14T09:30:05Z", "2026-03-14 09:30:05"),
        ("2026-03-14_5551234567", "2026-03-14 00:00:00"),
        ("2026-03-14 12 Main Street", "2026-03-14 00:00:00"),
        ("Interview 14 March 2026", "2026-03-14 00:00:00"),
        ("Sept 3rd, 2026", "2026-09-03 00:00:00"),
        ("14.03.2026", "2026-03-14 00:00:00"),
        ("03-14-2026", "2026-03-14 00:00:00"),
        ("03-04-2026", "None"),
        ("2026-02-30", "None"),
        ("2025551234", "None"),
        ("a20260314b3c4d5e", "None"),
        ("ES2002a", "None"),
    ],
)
def test_dates_in_names(name, expected):
    assert str(parse_name_date(name)) == expected


def test_typed_dates():
    assert [str(parse_date("2028-02", name)) for name in ("since", "until")] == ["2028-02-01", "2028-02-29"]
    assert {parse_date(text, "since") for text in ("2026/3/14", "14 Mar 2026", "14/03/2026")} == {date(2026, 3, 14)}
    with pytest.raises(UsageError, match="`since`: '03/04/2026' is not an unambiguous date"):
        parse_date("03/04/2026", "since")
    with pytest.raises(UsageError, match="is after `until`"):
        Filters(since=date(2026, 3, 2), until=date(2026, 3, 1))
