"""How an order is read, and which results on file it names. The orders are model-written and model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bedside.benchmarks.cdm.resolver.matching import Mentions, is_answered_by, ordered
from bedside.benchmarks.cdm.resolver.names import names_on_file
from bedside.benchmarks.cdm.resolver.vocabulary import vocabulary
from bedside.benchmarks.cdm.resources import facts
from tests.support.speed import examples

TESTS, PLACES, WORDS = (facts(f"vocabulary/{name}") for name in ("tests", "places", "words"))
SUBSTANCES = sorted(set(TESTS["blood"]) - set(TESTS["panels"]))


def read(text):
    return "; ".join(name.title if name.is_known else f"?{name.text}" for name in ordered(text) if not name.is_aside)


@pytest.mark.parametrize(
    ("text", "tests"),
    [
        ("venous lactate", "Lactate (venous)"),
        ("blood cultures x2", "Culture (blood)"),
        ("Haemoglobin; triglicerides", "Hemoglobin; Triglycerides"),
        ("Lactase", "?Lactase"),
        ("CBC w/ diff", "Complete blood count"),
        ("LFTs (AST, ALT), lipase", "Liver function tests; Lipase"),
        (
            "Na+/K+, CD4+ T-cell count, CBC+CRP",
            "Sodium; Potassium; CD4 count; Complete blood count; C-reactive protein",
        ),
        ("1. CBC 2) Lipase\n- ESR", "Complete blood count; Lipase; ESR"),
        ("CBC, total and direct bilirubin", "Complete blood count; Bilirubin (direct, total)"),
        ("CBC and blood and urine cultures", "Complete blood count; Culture (blood, urine)"),
        ("urine sodium and osmolality", "Sodium (urine); Osmolality (urine)"),
        ("urine hCG and lipase", "hCG (urine); Lipase"),
        ("urinalysis and glucose", "Urinalysis; Glucose"),
        ("urinalysis and culture", "Urinalysis; Culture (urine)"),
        ("CSF: glucose, protein", "Glucose (CSF); Protein (CSF)"),
        ("Gram stain and culture of sputum", "Gram stain (sputum); Culture (sputum)"),
        ("Factors VIII and IX", "Factor VIII; Factor IX"),
        ("CBC with liver panel", "Complete blood count; Liver function tests"),
        ("colonoscopy and stool studies, anti-Jo-1", "Colonoscopy; Stool studies; anti-Jo-1"),
        ("Brain MRI, genetic testing", "MRI (head); genetic testing"),
        ("ELISA for HIV and genetic testing", "HIV (antibody, antigen); genetic testing"),
        ("CT abdomen to exclude an abscess or a leak and chest X-ray", "CT (abdomen); X-ray (chest)"),
        ("Urine bilirubin and biopsy", "Bilirubin (urine); Biopsy"),
        ("Fecal leukocytes, creatinine", "White blood cells (stool); Creatinine"),
        ("IgM, abdominal ultrasound", "Immunoglobulins (IgM); Ultrasound (abdomen)"),
        ("Hepatic panel and IgM", "Liver function tests; Immunoglobulins (IgM)"),
        ("CBC, IgG", "Complete blood count; Immunoglobulins (IgG)"),
        ("CBC to check for infection and lipase to rule out pancreatitis", "Complete blood count; Lipase"),
        ("colonoscopy with biopsy", "Colonoscopy; Biopsy (colon)"),
        ("CT A/P w contrast, triple phase", "CT (abdomen, pelvis)"),
        ("CT abdomen and pelvis and chest x-ray", "CT (abdomen, pelvis); X-ray (chest)"),
        ("CT and MRI of the brain", "CT (head); MRI (head)"),
        ("CT head, not MRI", "CT (head)"),
        ("Abdominal ultrasound (avoid CT as she is pregnant)", "Ultrasound (abdomen)"),
        ("Abdominal ultrasound (safer than CT). Hold MRI for now", "Ultrasound (abdomen)"),
        ("Abdominal ultrasound (CT is contraindicated), lipase", "Ultrasound (abdomen); Lipase"),
        ("Amylase; lipase not needed; don't order troponin", "Amylase"),
        ("CT abdomen (contrast not needed)", "CT (abdomen)"),
        ("Ultrasound to assess the appendix", "Ultrasound (appendix)"),
        ("CT-guided drainage of the abscess", "Drainage"),
        ("Infection work-up (CRP)", "C-reactive protein"),
        ("CBC, frobnicase", "Complete blood count; ?frobnicase"),
        ("blood tests", "?blood tests"),
        ("platelet clumps", "?platelet clumps"),
        ("None", ""),
    ],
)
def test_an_order_is_read_as_its_tests(text, tests):
    assert read(text) == tests


def is_found(order, label, report=""):
    pairs = ((name, filed) for name in ordered(order) for filed in names_on_file(label))
    return any(is_answered_by(name, filed, Mentions.of(report)) for name, filed in pairs)


@pytest.mark.parametrize(
    ("label", "finds", "withholds"),
    [
        ("Thyroid function tests", "TSH", "Thyroid ultrasound"),
        ("TSH", "TFTs", "TSH receptor antibodies"),
        ("Amylase", "serum amylase", "urine amylase"),
        ("Glucose, CSF", "lumbar puncture", "glucose"),
        ("Bilirubin", "total bilirubin", "conjugated bilirubin"),
        ("Hemoglobin", "CBC", "hemoglobin A1c"),
        ("Platelets", "plt", "platelet antibodies"),
        ("Lactate dehydrogenase", "LDH", "lactate"),
        ("Uric Acid Crystals, Urine", "urine microscopy", "urine uric acid"),
        ("HIV test", "HIV Ag/Ab", "HIV viral load"),
        ("Syphilis", "RPR", "CSF VDRL"),
        ("Hepatitis B surface antigen", "hepatitis B serology", "anti-HBs"),
        ("Electrolytes", "BMP", "blood gas"),
        ("Jo-1 Ab", "anti-Jo1 antibodies", "anti-Mi-2 antibodies"),
        ("Left knee X-ray", "knee radiographs", "right knee X-ray"),
        ("CT angiography abdomen", "CT abdomen", "CT chest"),
        ("CT chest", "HRCT of the lungs", "CTPA"),
        ("Brain imaging", "MRI head", "imaging"),
        ("MRI brain", "MRI brain with MR venography", "MR venography of the brain"),
        ("Vaginal pH", "vaginal pH", "gastric pH"),
        ("Calcium", "bone profile with calcium", "coronary calcium score"),
        ("Iron", "serum iron", "liver biopsy with iron stain"),
        ("Amylase", "pancreatic amylase", "salivary amylase"),
        ("Biopsy of the left femur", "bone biopsy", "muscle biopsy of the thigh"),
    ],
)
def test_a_result_is_found_by_its_test_and_not_by_a_neighbour(label, finds, withholds):
    assert (is_found(finds, label), is_found(withholds, label)) == (True, False)


@pytest.mark.parametrize(
    ("label", "report", "finds", "withholds"),
    [
        ("Abdominal ultrasound", "A thick gallbladder wall.", "RUQ ultrasound", "renal ultrasound"),
        ("Abdominal ultrasound", "Normal uterus and ovaries.", "pelvic ultrasound", "appendix ultrasound"),
        ("Spine X-ray", "A narrow lumbar canal.", "lumbar spine X-ray", "cervical spine X-ray"),
        ("Doppler of the leg", "Stenosis of the femoral artery.", "arterial duplex", "venous duplex"),
        ("Autoantibodies", "Desmoglein antibodies are present.", "anti-desmoglein ELISA", "ANA"),
    ],
)
def test_a_report_tells_what_a_broad_name_leaves_open(label, report, finds, withholds):
    assert (is_found(finds, label, report), is_found(withholds, label, report)) == (True, False)


def test_the_tables_name_only_what_the_vocabulary_has():
    known = vocabulary()
    tests = [*PLACES["panel_of"].values(), *WORDS["vague"], *WORDS["unless_said"]]
    tests += [name for table in ("panels", "kinds") for key, own in TESTS[table].items() for name in (key, *own)]
    tests += [name for own in WORDS["measured_in"].values() for name in own]
    tests += [name for own in facts("imaging")["corrected"]["modalities"].values() for name in own]
    places = [*PLACES["panel_of"], *PLACES["place_of"].values(), *PLACES["rare_specimens"], *PLACES["not_scanned"]]
    places += [name for key, own in PLACES["parts"].items() for name in (key, *own)]
    either = [*PLACES["place_of"], *(name for pair, test in known.together for name in (*pair, test))]
    assert set(tests) - known.group.keys() == set(places) - known.within.keys() == set()
    assert set(either) - {*known.group, *known.within, *known.axis} == set()


def test_every_name_in_the_vocabulary_orders_its_own_test():
    names = {name: test for test, group in vocabulary().group.items() for name in (test, *TESTS[group][test])}
    assert [name for name, test in names.items() if [each.test for each in ordered(name)] != [test]] == []


@examples(100)
@given(
    st.lists(st.sampled_from(SUBSTANCES), min_size=1, max_size=4, unique=True),
    st.sampled_from(["{}", "serum {} level", "repeat {} (STAT)", "{} to rule out sepsis"]),
    st.sampled_from([", ", "; ", "\n- "]),
    st.sampled_from([str, str.upper]),
)
def test_a_list_orders_just_its_tests_however_it_is_worded(tests, wording, separator, spelling):
    names = ordered(spelling(separator.join(map(wording.format, tests))))
    assert [(name.test, name.is_known) for name in names] == [(test, True) for test in tests]


PIECES = [*"(),:./+&\n", " ", " and ", " with ", " for ", " to exclude ", "CT", "urine", "IgM", "free", "CBC", "x", "7"]


@examples(300)
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join))
def test_any_text_is_read_and_what_is_not_understood_is_quoted_from_it(text):
    for name in ordered(text):
        assert name.title
        assert name.is_known or name.text in text
