"""Mapping by a phrase's site, process and word roots. The phrases are model-written and model-labelled."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bedside.benchmarks.clinibench.icd.clause import Clause
from bedside.benchmarks.clinibench.icd.match import LabelSpace
from bedside.benchmarks.clinibench.icd.subjects import processes, subjects
from bedside.benchmarks.clinibench.icd.tables import icd9_category, table_of
from bedside.benchmarks.clinibench.icd.term_index import TermIndex, named_conditions
from tests.support.coding import mapper_of_every_category


def category(phrase, version=10):
    (match,) = mapper_of_every_category(version).map([phrase])
    return match and match.code


@pytest.mark.parametrize(
    ("phrase", "icd10", "icd9"),
    [
        # A process at a site, which inherits from the larger one, and has its residual category.
        ("Right renal mass", "N28", "593"),
        ("Colonic ulcer", "K63", "569"),
        ("Ileal ulcers", "K63", "569"),
        ("Malar hypoplasia", "Q75", "756"),
        ("Pupillary seclusion", "H21", "364"),
        ("Optic disc edema", "H47", "377"),
        ("Bilateral upper lobe nodular infiltrates", "R91", "793"),
        ("Pitting edema of the scrotum", "N50", "608"),
        # Brackets inside a name do not end it.
        ("Neurogenic (hyperreflexic) bladder", "N31", "596"),
        ("Gastric (antral) ulcer, bleeding", "K25", "531"),
        ("Atrial fibrillation (AF) with rapid ventricular response", "I48", "427"),
        # Roots, prefixes and endings.
        ("Pyelocaliceal ectasia", "N13", "591"),
        ("Gingivorrhagia", "K06", "523"),
        ("Vesico-cutaneous fistula", "N32", "596"),
        ("Testicular microcalcifications", "N50", "608"),
        ("Hyperferritinemia", "R79", "790"),
        ("Enterococcus durans", "A49", "041"),
        # A tissue leads, and the site chooses among its codes.
        ("Inferior alveolar nerve compression", "G50", "350"),
        ("Para-aortic and celiac adenopathy", "R59", "785"),
        ("Cerebral vasculitis", "I67", "437"),
        ("Laceration of the radial artery", "S55", "903"),
        ("Fat necrosis of the penis", "N48", "607"),
        ("Unstable fracture of the fifth cervical vertebra", "S12", "805"),
        ("Right eye retinal detachment", "H33", "361"),
        # Neoplasms go by their behaviour and site, unless their histology has a category.
        ("Transitional cell carcinoma of the left ureter", "C66", "189"),
        ("Intestinal-type adenocarcinoma of the gastric antrum", "C16", "151"),
        ("Esophageal adenocarcinoma", "C15", "150"),
        ("Osteosarcoma of the distal femur", "C40", "170"),
        ("Leiomyoma of the bladder", "D30", "223"),
        ("Ectopic parathyroid adenoma", "D35", "227"),
        ("Myeloid sarcoma of the conjunctiva", "C92", "205"),
        ("Metastatic renal cell carcinoma", "C64", "189"),
        ("Metastatic melanoma to the small bowel", "C78", "197"),
        ("Gastric metastasis of lobular breast carcinoma", "C78", "197"),
        ("Liver and lung metastases", "C78", "197"),
        # Causes and aspects.
        ("Renal hydatid cyst", "B67", "122"),
        ("Proliferative diabetic retinopathy", "E11", "362"),
        ("Granulomatous colitis due to tuberculosis", "A18", "014"),
        ("Crossed renal ectopia", "Q63", "753"),
        ("Spontaneous splenic rupture", "D73", "289"),
        ("Blunt perineal trauma", "S39", "959"),
        ("Postoperative pancreatic fistula", "K91", "997"),
        ("Postoperative pulmonary embolism", "I26", "415"),
        ("Abnormal fluorescein angiography", "R93", "793"),
        # Findings, devices, drugs and operations.
        ("Elevated lactate dehydrogenase", "R74", "790"),
        ("Elevated CSF protein", "R83", "792"),
        ("Absent radial and ulnar pulses", "R09", "785"),
        ("Encrusted double-J stent", "T83", "996"),
        ("Presence of esophageal stent", "Z96", "V43"),
        ("Long-term imatinib therapy", "Z79", "V58"),
        ("Status post arterial embolization", "Z98", "V45"),
        ("Post-biopsy renal hematoma", "N99", "997"),
        # Parts that make one diagnosis, and conditions that the patient does not have.
        ("Cyst and pseudocyst of pancreas", "K86", "577"),
        ("Patient declined epidural blood patch", "Z53", "V64"),
        ("Risk of sudden cardiac death", "Z91", "V15"),
        ("Breast cancer, ER positive status", "C50", "174"),
        ("Duodenojejunal anastomosis status", "Z98", "V45"),
        ("Exposure to measles", "Z20", "V01"),
    ],
)
def test_a_phrase_is_mapped_by_its_structure(phrase, icd10, icd9):
    assert (category(phrase, 10), category(phrase, 9)) == (icd10, icd9)


@pytest.mark.parametrize(
    "phrase",
    [
        *("Left kidney", "Renal biopsy", "Colonoscopy", "Abdominal ultrasound", "Normal behavior", "Infliximab"),
        *("Family history: noncontributory", "Nutritional status"),
        # An unknown word may be the site or the disease, so nothing is guessed.
        *("Zorbic edema", "Renal zorbism", "Zorb syndrome"),
    ],
)
def test_no_category_is_guessed(phrase):
    assert (category(phrase, 10), category(phrase, 9)) == (None, None)


SITES = [
    ("renal", "kidney"),
    ("ileal", "ileum"),
    ("lingual", "tongue"),
    ("ureteral", "ureter"),
    ("palpebral", "eyelid"),
]


@given(
    st.sampled_from(SITES),
    st.sampled_from(["ulceration", "polyp", "necrosis", "metastasis", "leiomyosarcoma", "laceration", "hypoplasia"]),
    st.lists(st.sampled_from(["right", "giant", "painless", "recurrent", "suspected", "massive"]), max_size=3),
    st.sampled_from([9, 10]),
)
def test_qualifiers_and_word_order_change_nothing(site, process, qualifiers, version):
    adjective, noun = site
    plain, before = category(f"{adjective} {process}", version), " ".join(qualifiers)
    assert plain is not None
    assert category(f"{before} {adjective} {process}", version) == plain
    assert category(f"{before} {process} of the {noun}", version) == plain


def test_every_code_of_the_grid_exists_in_both_versions():
    codes = {code.replace(".", "") for subject in subjects().values() for code in subject.cells.values()}
    assert codes - table_of(10).titles.keys() == set()
    assert {code for code in codes if not icd9_category(code)} == set()
    assert {code for code, _ in named_conditions()} - table_of(10).titles.keys() == set()


def test_every_name_in_the_grid_is_defined():
    known = processes()
    aspects = [name for name, concept in known.items() if concept.kind == "aspect"]
    wanted = {*known, *(f"{aspect} {name}" for aspect in aspects for name in known)}
    cells = {cell.rpartition("/")[::2] for subject in subjects().values() for cell in subject.cells}
    assert {process for _, process in cells} - wanted == set()
    assert {lead for lead, _ in cells} - subjects().keys() == {""}
    for concepts in (subjects(), known):
        assert {parent for concept in concepts.values() for parent in concept.parents} - concepts.keys() == set()


@pytest.mark.slow
def test_the_grid_alone_agrees_with_most_of_the_tabular_list():
    """Its short titles that have only sites, processes and qualifiers. Where the two differ, a title goes first."""
    index = TermIndex(LabelSpace(10, [], {}))
    agrees = []
    for code, title in table_of(10).titles.items():
        if code < "O" and len(code) < 6 and not re.search(r"\b(?:and|or|with|without|in|due)\b|[,(]", title):
            clause = Clause([title], index)
            if clause.subjects and clause.stems <= clause.plain_stems and (found := clause.code()):
                agrees.append(found[:3] == code[:3])
    assert len(agrees) > 1000
    assert sum(agrees) / len(agrees) > 0.8
