import csv
import gzip
import json
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bedside.benchmarks.clinibench.icd import mapping, nearest_title
from bedside.benchmarks.clinibench.icd.codes import short_code
from bedside.benchmarks.clinibench.icd.mapping import Mapper, Match, mapper_for
from bedside.benchmarks.clinibench.icd.match import Mapped
from bedside.benchmarks.clinibench.icd.phrases import is_denied
from bedside.benchmarks.clinibench.icd.tables import table_of
from bedside.benchmarks.clinibench.icd.term_index import synonyms
from bedside.core.errors import BedsideError
from tests.support.coding import mapper_of_every_category

# Model-written and model-labelled. No phrase of these files may be copied into the mapper's tables.
PHRASES = Path(__file__).parent / "phrases"
LABELS = json.loads((PHRASES / "icd10_labels.json").read_bytes())


@cache
def terms(version):
    """The default mapper: into the 992 labels for ICD-10, and into every category for ICD-9."""
    return mapper_for("terms", 10, LABELS) if version == 10 else mapper_of_every_category(9)


def category(phrase, version=10):
    (match,) = terms(version).map([phrase])
    return match and match.code


@pytest.mark.parametrize("version", [9, 10])
def test_the_default_reaches_95_percent(version):
    rows = [json.loads(line) for line in (PHRASES / f"icd{version}.jsonl").read_bytes().splitlines()]
    assert np.mean([category(row["phrase"], version) == row["category"] for row in rows]) >= 0.95


@pytest.mark.parametrize(
    ("phrase", "icd10", "icd9"),
    [
        # Abbreviations, spellings and slips.
        ("AKI on CKD stage 3", "N17", "584"),
        ("afib w/ RVR", "I48", "427"),
        ("Severe AS", "I35", "424"),
        ("ALL", "C91", "204"),
        ("ANEMIA AS A RESULT OF SURGERY", "D64", "285"),
        ("Mitral stenosis (MS)", "I05", "394"),
        ("Gastro-oesophageal reflux", "K21", "530"),
        ("Ménière’s disease", "H81", "386"),
        ("pnuemonia", "J18", "486"),
        ("Hepatitis A", "B15", "070"),
        # Hedges, qualifiers and debris.
        ("Suspected RLL pneumonia", "J18", "486"),
        ("?PE", "I26", "415"),
        ("Pulmonary embolism cannot be excluded", "I26", "415"),
        ('3. {"diagnosis": "Acute on chronic diastolic CHF"},', "I50", "428"),
        ("Squamous cell carcinoma of the esophagus", "C15", "150"),
        ("Right distal fibular fracture", "S82", "823"),
        ("MRSA cellulitis", "L03", "682"),
        ("Diabetes mellitus, type 1, with DKA", "E10", "250"),
        ("Chronic hepatitis C with hepatic coma", "B18", "070"),
        # The head decides, unless a term covers more.
        ("Sepsis 2/2 UTI", "A41", "038"),
        ("Chest pain without myocardial infarction", "R07", "786"),
        ("Prostate cancer metastatic to bone", "C61", "185"),
        ("Brain metastases from lung cancer", "C79", "198"),
        ("CAD s/p CABG", "I25", "414"),
        ("Exacerbation of CHF", "I50", "428"),
        ("Anemia due to iron deficiency", "D50", "280"),
        ("Subdural hematoma after a fall", "S06", "852"),
        # Status and history.
        ("s/p CABG x3", "Z95", "V45"),
        ("s/p Roux-en-Y gastric bypass", "Z98", "V45"),
        ("s/p parathyroidectomy", "Z90", "V45"),
        ("h/o colon cancer s/p resection", "Z85", "V10"),
        ("Prior MI", "I25", "412"),
        ("History of hypertension", "I10", "401"),
        ("Family history of premature CAD", "Z82", "V17"),
        ("Mother with ovarian cancer", "Z80", "V16"),
        ("On Eliquis", "Z79", "V58"),
        ("Do-not-resuscitate order", "Z66", "V49"),
        # No codes, for all their looks.
        ("Vitamin B12 deficiency", "E53", "266"),
        ("T12 compression fracture", "S22", "805"),
        ("C5-C6 disc herniation", "M50", "722"),
        ("Parvovirus B19 infection", "B34", "079"),
        ("Elevated CA 19-9", "R97", "795"),
        ("Fever 102.5", "R50", "780"),
        ("Hyponatremia (128)", "E87", "276"),
    ],
)
def test_a_phrase_finds_its_category(phrase, icd10, icd9):
    assert (category(phrase, 10), category(phrase, 9)) == (icd10, icd9)


@pytest.mark.parametrize(
    "phrase",
    [
        *("", " ", "none", "NONE", "N/A", "null", "string", "Diagnosis 1", "diagnosis_2", "Other", "Unknown", "all"),
        *('{"diagnoses": [', "]},", "Lorem ipsum", "Family history", "Chest x-ray", "left knee", "Normal sinus rhythm"),
        *("Metformin", "Warfarin", "aspirin 81 mg", "250 mg", "vitamin B12", "C5-C6", "T12", "CA 19-9", "Troponin"),
        *("BP 120", "BP 120/80", "HR 110", "Temp 101.5", "Sodium 128", "No pneumonia", "Pneumonia ruled out"),
    ],
)
def test_what_is_no_diagnosis_is_unmapped(phrase):
    assert (category(phrase, 10), category(phrase, 9)) == (None, None)


@pytest.mark.parametrize(
    ("phrase", "version", "code"),
    [
        ("I50.9", 10, "I50"),
        ("e11.65", 10, "E11"),
        ("E11.x", 10, "E11"),
        ("S72.001A", 10, "S72"),
        ("W19XXXA", 10, "W19"),
        ("I10 Essential hypertension", 10, "I10"),
        ("Hypertension (ICD-10: I13)", 10, "I13"),
        ("Dementia - F03.90", 10, "F03"),
        ("428.0", 9, "428"),
        ("486", 9, "486"),
        ("0389", 9, "038"),
        ("Fall (E888.9)", 9, "E888"),
        ("V58.61 warfarin", 9, "V58"),
        ("Diabetes, 250.0", 9, "250"),
    ],
)
def test_a_written_code_wins_even_outside_the_label_space(phrase, version, code):
    assert terms(version).map([phrase]) == [Match(code, table_of(version).titles[code], "code")]


def test_a_code_of_the_other_version_leaves_the_words_to_decide():
    assert category("Heart failure (I50.9)", 9) == "428"
    assert category("428.0 Heart failure", 10) == "I50"


@pytest.mark.parametrize("phrase", ["Vascular dementia", "Hypoparathyroidism", "Pseudogout of the wrist", "Eclampsia"])
def test_a_diagnosis_outside_the_label_space_is_not_forced_on_a_neighbour(phrase):
    assert category(phrase, 10) is None
    assert category(phrase, 9) is not None


def test_a_match_says_how_it_was_made():
    assert terms(10).map(["CHF", "worsening heart faliure"]) == [
        Match("I50", "Heart failure", "exact"),
        Match("I50", "Heart failure", "structure"),
    ]


@pytest.mark.slow
def test_our_terms_lead_to_their_own_categories():
    """Unless one is an official title, word for word, of another."""
    titles = {title.lower() for title in table_of(9).titles.values()}
    assert [term for code, term in synonyms(9) if category(term, 9) != code and term.lower() not in titles] == []
    titles = {title.lower() for title in table_of(10).titles.values()}
    inside = [(code, term) for code, term in synonyms(10) if code in LABELS and term.lower() not in titles]
    assert [term for code, term in inside if category(term) != code] == []


def test_extra_titles_serve_only_categories_that_the_tables_lack():
    extra = {"B12.1": "Imaginary swamp fever", "I50.9": "Zebra stripes"}
    mapper = mapper_for("terms", 10, ["B12", "I50"], extra_titles=extra)
    assert mapper.map(["possible imaginary swamp fever", "Zebra stripes"]) == [
        Match("B12", "Imaginary swamp fever", "exact"),
        None,
    ]


@pytest.mark.parametrize("version", [9, 10])
def test_the_titles_of_billed_codes_find_their_categories(open_data, version):
    def rows(table):
        with gzip.open(open_data / f"mimic-iv-demo/hosp/{table}.csv.gz", "rt", encoding="utf-8") as file:
            return [row for row in csv.DictReader(file) if row["icd_version"] == str(version)]

    titles = {row["icd_code"]: row["long_title"] for row in rows("d_icd_diagnoses")}
    billed = [row["icd_code"] for row in rows("diagnoses_icd")]
    codes = [code for code in billed if version == 9 or code[:3] in LABELS]
    assert np.mean([category(titles[code], version) == short_code(code, version) for code in codes]) > 0.98


WORDS = "acute no of with s/p history family on ( ) , / - I50.9 250 E11 mg CHF cancer left pain without ? { ß İ ½ ² a"
SOUP = st.lists(st.sampled_from(WORDS.split()), max_size=8).map(" ".join)


@given(st.lists(SOUP | st.text(st.characters()), max_size=12), st.sampled_from([9, 10]))
def test_any_text_maps_alike_whatever_its_company(phrases, version):
    find = terms(version)._find
    together = Mapper(find).map(phrases)
    assert together == [Mapper(find).map([phrase])[0] for phrase in reversed(phrases)][::-1]
    assert all(match.how == "code" or version == 9 or match.code in LABELS for match in together if match)


@given(
    st.sampled_from([("heart failure", "I50"), ("UTI", "N39"), ("atrial fibrillation", "I48"), ("gout", "M10")]),
    st.sampled_from(["{}", "Possible {}", "{}, likely", "r/o {}", "severe {}", "{} due to medications", "1) {}."]),
    st.sampled_from([str, str.lower, str.upper, str.title]),
)
def test_hedges_and_case_change_nothing(diagnosis, frame, case):
    assert category(case(frame.format(diagnosis[0]))) == diagnosis[1]


def test_the_memory_of_phrases_is_bounded(monkeypatch):
    monkeypatch.setattr(mapping, "_MOST_REMEMBERED", 2)
    asked = []
    mapper = Mapper(lambda phrases: [asked.append(phrase) or Mapped(Match(phrase, "", "exact")) for phrase in phrases])
    assert [match.code for match in mapper.map(list("abca"))] == list("abca")
    mapper.map(list("acb"))
    assert asked == list("abcb")


def test_an_unknown_method_is_refused():
    with pytest.raises(BedsideError, match='Did you mean "embedding"'):
        mapper_for("embeding", 10, LABELS)


@pytest.fixture
def embedded(monkeypatch):
    """Puts counts of letter triples in the model's place. Returns the texts embedded."""
    texts = []

    class Triples:
        def __init__(self, name):
            self.identity = name

        def embed(self, batch):
            texts.extend(batch)
            vectors = np.full((len(batch), 512), 1e-6, dtype=np.float32)
            for vector, text in zip(vectors, batch, strict=True):
                for start in range(len(text) - 2):
                    vector[zlib.crc32(text[start : start + 3].lower().encode()) % 512] += 1
            return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    monkeypatch.setattr(nearest_title, "Embedder", Triples)
    return texts


def test_embedding_searches_headers_and_leaves_with_no_other_step(embedded):
    mapper = mapper_for("embedding", 10, ["I10", "J18"])
    assert sorted(embedded) == sorted({t for code, t in table_of(10).titles.items() if code[:3] in ("I10", "J18")})
    lobar, junk, code = mapper.map(["lobar pneumonia", "none", "E11.9"])
    assert lobar == Match("J18", "Pneumonia, unspecified organism", "embedding")
    assert junk.how == code.how == "embedding"


def test_title_embeddings_are_kept_by_model_and_titles(embedded, tmp_path):
    def titles_embedded(labels, embedder):
        embedded.clear()
        mapper = mapper_for("embedding", 10, labels, embedder=embedder)
        count = len(embedded)
        assert mapper.map(["a confidential hypertension"])[0].code == "I10"
        return count

    assert [titles_embedded(["I10"], name) for name in "aab"] == [1, 0, 1]
    assert titles_embedded(["I10", "Z66"], "a") == 2
    files = list((tmp_path / "cache").rglob("*.*"))
    assert sorted(len(np.load(file)) for file in files) == [1, 1, 2]
    for file in files:
        file.write_bytes(file.read_bytes()[:200])
    assert [titles_embedded(["I10"], "a") for _ in range(2)] == [1, 0]


def test_a_cache_that_cannot_be_written_costs_only_time(embedded, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file")
    assert mapper_for("embedding", 10, ["I10"]).map(["hypertension"])[0].code == "I10"
    assert "BEDSIDE_CACHE" in caplog.text


def test_embedding_needs_a_title(embedded):
    with pytest.raises(BedsideError, match="No label is a category of ICD-9-CM"):
        mapper_for("embedding", 9, ["I10"])


def test_combined_embeds_only_what_the_terms_leave_open(embedded):
    mapper = mapper_for("combined", 10, ["I10", "I50"])
    embedded.clear()
    matches = mapper.map(["HTN", "hearttfailure", "Lorem ipsum", "none", "Gout"])
    assert [match and (match.code, match.how) for match in matches] == [
        ("I10", "exact"),
        ("I50", "embedding"),
        *[None] * 3,
    ]
    assert embedded == ["hearttfailure", "Lorem ipsum"]


@pytest.mark.slow
def test_a_real_embedder():
    labels, model = ["I10", "I46", "J18", "K59", "R17"], "sentence-transformers/all-MiniLM-L6-v2"
    matches = mapper_for("embedding", 10, labels, embedder=model).map(["High blood pressure", "Lung infection"])
    assert [match.code for match in matches] == ["I10", "J18"]


@pytest.mark.parametrize(
    "phrase", ["No pneumonia", "Pneumonia has been ruled out", "Pneumonia (excluded)", "Pneumonia unlikely"]
)
def test_a_denied_phrase_is_known_as_such(phrase):
    assert is_denied(phrase)


@pytest.mark.parametrize(
    "phrase",
    [
        "History of gout",
        "Mother with breast cancer",
        "Non-Hodgkin lymphoma",
        "No-reflow phenomenon",
        "Absence of kidney",
        "Short of breath",
        "Sepsis, culture negative",
        "Pneumonia with effusion ruled out",
    ],
)
def test_a_phrase_that_has_a_code_is_not_denied(phrase):
    assert not is_denied(phrase)
