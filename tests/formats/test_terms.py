"""Parsing term lists from plain text and spreadsheet exports."""

import pytest

from rolecall.errors import FormatError, UsageError
from rolecall.formats.terms import MAX_TERM_COUNT, load_terms, read_terms, validate_terms

TERMS = ["Xarelto", "José Quiñones", "COVID-19"]


def write_and_read_terms(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "terms.txt"
    path.write_bytes(text.encode(encoding))
    return read_terms(path)


@pytest.mark.parametrize(
    "text",
    [
        "Xarelto\nJosé Quiñones\nCOVID-19",
        "\r\n  Xarelto® \r\n\r\nJose\u0301\u00a0 Quin\u0303ones\r\nCOVID-19\r\n\r\n",
        "# ward list\nDrugs:\n- Xarelto\n\nPeople:\n• José Quiñones\n-----\n* **COVID-19**\n",
        "1. Xarelto.\n2) José Quiñones\n3.\tCOVID-19\n",
        "Xarelto (a blood thinner, 20 mg)\nJosé Quiñones - our nurse\nCOVID-19: the virus\n",
        "Xarelto, José Quiñones, COVID-19\n",
        "Drugs: Xarelto\n**Staff:** José Quiñones (nurse), COVID-19\n",
        "Ward five: Xarelto (20 mg), José Quiñones, and COVID-19\n",
        "Drugs:\tXarelto,José Quiñones\nConditions: COVID-19\n",
        "Blood tests\n-----------\nXarelto\n\nStaff\nJosé Quiñones\nCOVID-19\n",
        "Xarelto,José Quiñones\nCOVID-19,\n",
        "Drugs;Xarelto;\nStaff;José Quiñones;COVID-19\n",
        "Drugs,Staff\nXarelto,José Quiñones\nCOVID-19,\n",
        "Xarelto,20 mg,Ward A\nJosé Quiñones,,Ward A\nCOVID-19,,Ward A\n",
        "Xarelto,\nJosé Quiñones,\nCOVID-19\n",
        '"Xarelto"\n\u201cJosé Quiñones\u201d\nCOVID-19\n',
        '["Xarelto", "José Quiñones", "COVID-19"]',
        "Dose,Kind,Term\n20,drug,<b>Xarelto</b>&nbsp;\n,person,José Quiñones\n,illness,COVID-19\nTotal,,3\n",
        "Term,Count\nXarelto,1\nJosé Quiñones,1\nCOVID-19,1\nTotal,3\n",
        "Term\nXarelto\nJosé Quiñones\nCOVID-19\n",
        "Xarelto,pill\nJosé Quiñones,person\nCOVID-19,illness\n",
        "1\tXarelto\tblood thinner\n2\tJosé Quiñones\t\n3\tCOVID-19\tvirus\n",
        "Ward list;;\n;;\nKind;Term;Notes\ndrug;Xarelto;a, b\nperson;José Quiñones;\n;;\nillness;COVID-19;\n",
        'Term,Notes\nXarelto,"thins, the blood"\nJosé Quiñones,\nCOVID-19,"two\nlines"\n',
        "| Term | Kind |\n|---|---|\n| Xarelto | drug |\n| José Quiñones | person |\n| COVID-19 | illness |\n",
    ],
)
def test_every_layout_gives_the_same_terms(tmp_path, text):
    assert write_and_read_terms(tmp_path, text) == TERMS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252"])
def test_encoding_is_detected(tmp_path, encoding):
    assert write_and_read_terms(tmp_path, "\n".join(TERMS), encoding) == TERMS


def test_punctuation_inside_a_term_is_kept(tmp_path):
    terms = ["C#", "C++", "AT&T", ".NET", "401(k)", "3M", "5-FU", "St. Jude", "Acme Inc.", "O'Neil", "1,3-butadiene"]
    assert write_and_read_terms(tmp_path, "\n".join(terms)) == terms


def test_every_name_column_is_read(tmp_path):
    text = "ID,First name,Last name,Town\n7,Ngozi,Okonkwo,Leeds\n8,Anaïs,Lefèvre,York\n"
    assert write_and_read_terms(tmp_path, text) == ["Ngozi", "Okonkwo", "Anaïs", "Lefèvre"]
    assert write_and_read_terms(tmp_path, "Okonkwo, Ngozi\nLefèvre, Anaïs\n") == [
        "Okonkwo",
        "Ngozi",
        "Lefèvre",
        "Anaïs",
    ]


def test_ambiguous_header_row_loses_no_term(tmp_path):
    assert write_and_read_terms(tmp_path, "Xarelto,drug\nOkonkwo,person\n") == ["Xarelto", "Okonkwo", "person"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no terms"),
        ("term,kind\n", "holds no terms"),
        ("Xarelto\n" + "a sentence " * 20, "line 2: over 100 characters"),
        ("Xarelto\n" * (MAX_TERM_COUNT + 1), "over 50,000 terms"),
        ("PK\3\4\0\0", "not a text file"),
    ],
    ids=["empty", "header", "prose", "long", "binary"],
)
def test_error_names_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(FormatError, match=f"terms.txt.*{cause}"):
        write_and_read_terms(tmp_path, text)


def test_term_sequence_is_validated_without_parsing():
    assert validate_terms([" Smith,  Jones ", "", "Product"]) == ["Smith, Jones", "Product"]
    with pytest.raises(UsageError):
        validate_terms([7])


def test_edited_file_is_read_again(tmp_path):
    path = tmp_path / "terms.txt"
    path.write_text("Xarelto")
    assert load_terms(path) == load_terms(str(path)) == ["Xarelto"]
    path.write_text("Farxiga")
    assert load_terms(path) == ["Farxiga"]
