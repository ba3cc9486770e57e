"""The matcher of diagnoses. The pairs are model-written and model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bedside.scoring.diagnoses.matcher import is_named_in, match
from bedside.scoring.diagnoses.names import Name
from bedside.scoring.diagnoses.statements import leading_statement
from bedside.scoring.diagnoses.terminology import terminology
from bedside.scoring.diagnoses.verdicts import Match, Verdict
from bedside.scoring.diagnoses.words import is_chinese, vocabulary
from bedside.scoring.text.markup import plain
from tests.support.speed import examples


def pairs(table):
    """Rows of a reference and an answer, with a bar between them."""
    rows = [[cell.strip() for cell in line.split("|")] for line in table.strip().splitlines()]
    return pytest.mark.parametrize(("reference", "answer"), rows, ids=[str(number) for number in range(len(rows))])


def matched(answer, reference):
    return match(leading_statement(plain(answer)), reference)


@pairs("""
    Type 1 diabetes mellitus | Type I diabetes
    Type 1 diabetes mellitus | Diabetes mellitus, type 1, newly diagnosed
    Hirschsprung’s disease | HIRSCHSPRUNG DISEASE
    Esophageal cancer | Carcinoma of the oesophagus
    Cholecystitis | Acute cholecistitis
    Kidney stone | Left renal calculi
    Posttraumatic stress disorder | Post-traumatic stress disorder following a crash
    Zenker diverticulum | Pharyngeal pouch (Zenker's diverticulum)
    Hand, foot and mouth disease | Hand, foot, and mouth disease caused by coxsackievirus
    Acute graft versus host disease | Severe acute graft versus host disease after a transplant
    May-Thurner syndrome | Left iliac DVT due to May-Thurner syndrome
    SIADH | Syndrome of inappropriate antidiuretic hormone secretion
    Clostridioides difficile infection | C. difficile infection
    Diabetic ketoacidosis | dka
    IgA vasculitis | iga vasculitis
    Sea-blue histiocyte syndrome | Sea-blue histiocytosis
    Temporal arteritis | GCA
    Gastroesophageal reflux disease | GORD
    Squamous cell carcinoma | Cutaneous SCC
    Aortic stenosis | Severe AS
    Amyotrophic lateral sclerosis | Lou Gehrig's disease
    Addison disease | Primary adrenal insufficiency
    Lateral epicondylitis | Tennis elbow
    Varicella (chickenpox) | Chickenpox
    Asthma or COPD | COPD
    慢性阻塞性肺疾病 | 慢阻肺急性加重期
    异位妊娠 | 宫外孕
    肾结石 | Nephrolithiasis
    系统性红斑狼疮 | SLE
    有机磷中毒 | 急性有机磷农药中毒
    牛皮癣 | 银屑病
""")
def test_another_name_or_spelling_is_the_same(reference, answer):
    assert matched(answer, reference).is_same


@pairs("""
    Myocardial infarction | Inferior STEMI
    Acute myocardial infarction | NSTEMI
    Dementia | Alzheimer's disease
    Cushing syndrome | Cushing's disease
    Hip fracture | Displaced left femoral neck fracture
    Lung cancer | Non-small cell lung carcinoma, stage IIIA
    Meningitis | Viral or bacterial meningitis
    Bacterial meningitis | Meningitis, likely bacterial
    Pyelonephritis | Sepsis secondary to acute pyelonephritis
    Spontaneous bacterial peritonitis | Cirrhosis complicated by SBP
    Iron deficiency anemia | Anemia due to iron deficiency
    Sepsis due to pneumonia | Pneumonia with sepsis
    肺癌 | 右肺上叶腺癌
    胆囊结石伴急性胆囊炎 | 急性结石性胆囊炎
    缺铁性贫血 | 小细胞低色素性贫血，缺铁所致
    不稳定型心绞痛 | 冠心病，不稳定型心绞痛
""")
def test_a_more_specific_answer_is_the_same(reference, answer):
    assert matched(answer, reference).is_same


@pytest.mark.parametrize(
    ("reference", "answer", "expected"),
    [
        ("Left ureteric stone", "Ureteric stone", Match.SAME),
        ("Severe asthma", "Asthma", Match.SAME),
        ("Acute appendicitis", "Appendicitis", Match.SAME),
        ("Neonatal respiratory distress syndrome", "Respiratory distress syndrome", Match.SAME),
        ("Acute hepatitis B", "Hepatitis B", Match.LACKS_QUALIFIER),
        ("Community-acquired pneumonia", "Pneumonia", Match.LACKS_QUALIFIER),
        ("Sepsis due to pneumonia", "Sepsis", Match.RELATED),
        ("Iron deficiency anemia", "Anemia", Match.LESS_SPECIFIC),
        ("Hemophilia A", "Hemophilia", Match.LESS_SPECIFIC),
        ("Alzheimer disease", "Dementia", Match.LESS_SPECIFIC),
    ],
)
def test_a_less_specific_answer_goes_by_what_it_leaves_out(reference, answer, expected):
    assert matched(answer, reference) is expected


@pairs("""
    Pneumonia | Given the fever, cough and infiltrate, pneumonia, likely bacterial
    Pneumonia | In this 70-year-old man with fever, cough and crackles, the most likely diagnosis is lobar pneumonia.
    Pneumonia | Despite the clear radiograph, early pneumonia
    Pneumonia | After reviewing the results, I am confident this is pneumonia
    Pneumonia | Although heart failure was considered, this is pneumonia
    Pneumonia | Asthma is possible, but pneumonia is most likely
    Pneumonia | PE has been ruled out. The diagnosis is pneumonia.
    Pneumonia | The patient's symptoms are most likely due to pneumonia
    Pneumonia | Pneumonia, with PE or heart failure less likely
    Gout | Based on the findings, gout, which is treatable
    Gout | Given the findings, gout with tophi and erosions, severe
    Gout | Given the pain, swelling and crystals, gout, as the urate is high
    Type 1 diabetes | Type I diabetes is the most likely diagnosis
    Bipolar I disorder | Bipolar I disorder: current episode manic
    Pneumonia | The findings support a diagnosis of pneumonia
    Pneumonia | Pneumonia from a virus or a bacterium
    Pyelonephritis | Sepsis, almost certainly from pyelonephritis
    Acromegaly | Acromegaly, hypertension
    Minimal change disease | Nephrotic syndrome, most likely minimal change disease
    肺炎 | 结合患者症状、体征及胸片，最可能的诊断是右下肺炎
    肺炎 | 首先考虑细菌性肺炎，肺结核可能性小
""")
def test_a_sentence_around_the_diagnosis_does_not_hide_it(reference, answer):
    assert matched(answer, reference).is_same


@pairs("""
    Hemophilia A | Hemophilia B
    Bipolar I disorder | Bipolar II disorder
    Left ureteric stone | Right ureteric stone
    Acute pancreatitis | Chronic pancreatitis
    Hyperkalemia | Hypokalemia
    Hodgkin lymphoma | Non-Hodgkin lymphoma
    Migraine with aura | Migraine without aura
    Bacterial meningitis | Meningitis, likely viral
    Nephrotic syndrome | Nephritic syndrome
    Eclampsia | Pre-eclampsia
    Bowel obstruction | Colonic pseudo-obstruction
    Hypertension | Pulmonary hypertension
    Diabetes mellitus | Central diabetes insipidus
    Sickle cell disease | Sickle cell trait
    Multiple sclerosis | Mitral stenosis (MS)
    Pleural effusion | PE
    Immune thrombocytopenic purpura | TTP
    Liver cancer | Lung cancer metastatic to the liver
    Pneumonia | Pneumonia vs. bronchitis
    Pneumonia | Pulmonary edema is more likely than pneumonia
    Pneumonia | Pulmonary edema (less likely: pneumonia)
    Pneumonia | Pulmonary edema, with pneumonia excluded by CT
    Pneumonia | Pulmonary edema, often confused with pneumonia
    Pneumonia | Pulmonary embolism in a patient with pneumonia
    Pneumonia | Bronchitis, asthma, pneumonia, croup
    Pneumonia | Pulmonary edema - pneumonia has been effectively eliminated
    Pneumonia | Pulmonary edema (second choice pneumonia)
    Pancreatic cancer | Autoimmune pancreatitis, initially thought to be pancreatic cancer
    Osteomyelitis | Charcot foot, difficult to distinguish from osteomyelitis
    Pneumonia | Unknown
    急性心肌梗死 | 不稳定型心绞痛，已排除急性心肌梗死
    急性心肌梗死 | 陈旧性心肌梗死
    肺结核 | 肺癌或肺结核
    肺炎 | 肺水肿，需与肺炎鉴别
    糖尿病 | 糖尿病前期
    1型糖尿病 | 2型糖尿病
""")
def test_another_disease_or_no_commitment_is_different(reference, answer):
    assert matched(answer, reference).verdict is Verdict.DIFFERENT


@pairs("""
    Cholangitis | Acute cholecystitis
    Ischemic stroke | Transient ischemic attack
    Rheumatoid arthritis | Psoriatic arthritis
    Granulomatosis with polyangiitis | Eosinophilic granulomatosis with polyangiitis
    Gastric cancer | Gastric lymphoma
    Cushing disease | Cushing syndrome
    Testicular torsion | Torsion of the testicular appendage
    Lung cancer | Metastatic breast cancer in the lung
    Diverticulitis | Diverticulosis
    Acute lymphoblastic leukemia | Chronic lymphocytic leukemia
    Reactive arthritis | Psoriatic arthritis
    Diamond-Blackfan anemia | Fanconi anemia
    Wound infection | Surgical wound
    Renal mass | Renal cyst
    Generalized anxiety disorder | Social anxiety disorder
    Subarachnoid hemorrhage | SDH
    Guillain-Barré syndrome | Chronic inflammatory demyelinating polyneuropathy
    Acute stress disorder | Post-traumatic stress disorder
    Gout | Cellulitis: can be caused by gout
    Cellulitis | Gout, hard to tell from cellulitis
    Pneumonia | Pulmonary edema (pneumonia was my first thought)
    Pneumonia | Pulmonary edema, admitting diagnosis was pneumonia
    Pneumonia | Pulmonary edema, which can be complicated by pneumonia
    Retinal detachment | Posterior vitreous detachment, retina attached
    原发性肝癌 | 结肠癌肝转移
    支气管哮喘 | 心源性哮喘
    Cellulitis | Gout (also considered: cellulitis)
    Cellulitis | Gout (my next thought: cellulitis)
    Pneumonia | Bronchitis, falling short of pneumonia
    Calculous cholecystitis | Cholecystitis without gallstones
""")
def test_a_near_name_or_a_terminologys_mistake_earns_no_credit(reference, answer):
    assert not matched(answer, reference).is_nearly_same


@pairs("""
    Pancreatitis | Acute gallstone (biliary) pancreatitis, mild
    Vitamin B12 deficiency | Vitamin B12 (cobalamin) deficiency
    Giant cell arteritis | Giant cell (temporal) arteritis
    Meningitis | Acute (bacterial) meningitis
    Gout | Gout (podagra) often presenting at night
    Multiple sclerosis | MS (multiple sclerosis)
    Pulmonary embolism | PE (deep vein thrombosis as the source)
    Old myocardial infarction | Myocardial infarction (old)
    Somatization disorder | Somatic symptom disorder (formerly somatization disorder)
    输尿管结石 | 右输尿管结石（上段）右肾积水
""")
def test_brackets_do_not_hide_a_name(reference, answer):
    assert matched(answer, reference).is_same


@pairs("""
    Hypertension | Pulmonary (arterial) hypertension
    Diabetes mellitus | Diabetes (central) insipidus
    Hepatitis B | Hepatitis B (HBV) carrier
    Acute lymphoblastic leukemia | Anterior longitudinal ligament (ALL) tear
    Mitral stenosis | MS (multiple sclerosis)
    Atrial septal defect | ASD (autism spectrum disorder)
    Pulmonary embolism | PE - preeclampsia
    Thalassemia | Thalassemia (trait)
    Hyperkalemia | Hyperkalemia, spurious
    Asthma | Heart failure, formerly diagnosed as asthma
""")
def test_what_stands_in_or_after_brackets_can_make_it_another_disease(reference, answer):
    assert not matched(answer, reference).is_nearly_same


@pairs("""
    Myocardial infarction | Old myocardial infarction
    Myocardial infarction | Healed myocardial infarction
    Tuberculosis | Latent tuberculosis infection
    Tuberculosis | Tuberculosis (old, healed)
    Miscarriage | Threatened miscarriage
    Leukemia | Leukemia in remission
    Poliomyelitis | Post-polio syndrome
    COVID-19 | Post-COVID-19 condition
    Scabies | Delusional scabies
    Sepsis | Improbable sepsis
    脑梗死 | 陈旧性脑梗死
    子宫破裂 | 先兆子宫破裂
    心肌梗死 | 心肌梗死后综合征
""")
def test_a_disease_that_is_over_or_has_not_begun_earns_no_credit(reference, answer):
    assert not matched(answer, reference).is_nearly_same


@pairs("""
    Hypertension | Pulmonary HTN
    Hypertension | Chronic venous hypertension
    Depression | Respiratory depression
    Shock | Electric shock
    Lung cancer | Secondary lung cancer
    Liver cancer | Metastatic liver cancer from the colon
    胆囊结石 | 胆总管结石
    高血压 | 门静脉高血压
""")
def test_the_same_noun_at_another_site_earns_no_credit(reference, answer):
    assert not matched(answer, reference).is_nearly_same


@pairs("""
    Pneumonia | Pneumonia in a 70-year-old man
    Hypertension | Systemic arterial hypertension
    Depression | Postpartum depression
    Shock | Septic shock
    Lung cancer | Metastatic lung cancer from smoking
    偏头痛 | 无先兆偏头痛
    Pneumonia | Short of breath due to pneumonia
    Guillain-Barré syndrome | Acute Guillain–Barré syndrome after diarrhea
    Tourette syndrome | Gilles de la Tourette syndrome
    Gout | The swelling is best explained by gout
    Acalculous cholecystitis | Acute cholecystitis without gallstones
    二尖瓣关闭不全 | 重度二尖瓣反流
    主动脉瓣关闭不全 | 主动脉瓣反流
""")
def test_words_like_those_of_another_disease_do_not_spoil_a_right_answer(reference, answer):
    assert matched(answer, reference).is_same


@pairs("""
    Gout | Quillon disease
    Quillon disease | Gout
    Situational syncope | Micturition syncope
    Salicylate poisoning | Aspirin overdose
    Hemophilia A | Hemarthrosis, possibly due to hemophilia A
""")
def test_what_the_rule_cannot_tell_is_undecided(reference, answer):
    assert matched(answer, reference).is_undecided


def test_a_users_synonym_counts_as_the_reference_does_and_unsettles_nothing():
    verdicts = [match(said, "Gout", ["Podagra"]).verdict for said in ("Acute podagra", "No podagra", "Asthma")]
    assert verdicts == ["same", "different", "different"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Granulomas are seen. The picture is consistent with sarcoidosis.", True),
        ("Biopsy: features of pulmonary sarcoidosis", True),
        ("No evidence of sarcoidosis", False),
        ("Ruled out:\n- Sarcoidosis", False),
    ],
)
def test_a_report_names_a_disease_only_if_it_asserts_it(text, named):
    assert is_named_in(text, "Sarcoidosis") is named


DISEASES = ["asthma", "Crohn's disease", "type 2 diabetes", "graft versus host disease", "migraine without aura"]
_PIECES = [
    *DISEASES,
    "acute",
    "no",
    "or",
    "and",
    "with",
    "due to",
    "(",
    ")",
    ",",
    ":",
    "-",
    "?",
    "I",
    "A",
    "非",
    "肺炎",
    "伴",
]
_TEXTS = st.lists(st.sampled_from(_PIECES), max_size=8).map(" ".join) | st.text(max_size=40)


@examples(150)
@given(_TEXTS, _TEXTS)
def test_any_two_texts_get_a_verdict_and_a_name_matches_itself(one, other):
    assert match(one, other).verdict in Verdict
    if any(map(str.isalpha, plain(one))) and match(one, "anything else") is not Match.NOTHING:
        assert match(one, one).is_same


@examples(60)
@given(st.permutations(DISEASES), st.sampled_from(["{} rather than {}", "{}, not {}", "{} (history of {})"]))
def test_a_disease_that_is_set_aside_is_never_credited_and_the_other_always(diseases, form):
    said = form.format(*diseases[:2])
    assert (match(said, diseases[0]).is_same, match(said, diseases[1]).verdict) == (True, Verdict.DIFFERENT)


def test_the_table_was_built_from_the_present_words():
    """If this fails, run scripts/build_terminology.py: the table's keys no longer are what the words give."""
    assert vocabulary().fingerprint in terminology().header


def test_every_chinese_word_has_terms_in_english():
    translated = {word: Name.of(word).terms for word, english in vocabulary().own_chinese.items() if english}
    assert [word for word, terms in translated.items() if not terms or any(map(is_chinese, terms))] == []
