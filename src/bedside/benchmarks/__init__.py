"""The built-in benchmarks, a folder each. A folder's `benchmark.py` is the only way in for the rest of Bedside."""

# As an installed package would write them, in the order in which their tasks and pages are listed.
ENTRY_POINTS = (
    "bedside.benchmarks.bridge.benchmark:Bridge",
    "bedside.benchmarks.cdm.benchmark:MimicCdm",
    "bedside.benchmarks.clinibench.benchmark:CliniBench",
    "bedside.benchmarks.clinicallab.benchmark:ClinicalLab",
    "bedside.benchmarks.open_sets.benchmark:OpenSets",
    "bedside.benchmarks.healthbench.benchmark:HealthBenchSets",
    "bedside.benchmarks.judges.benchmark:Judges",
    "bedside.benchmarks.demo.benchmark:Demo",
)
