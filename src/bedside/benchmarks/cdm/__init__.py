"""MIMIC-CDM: an agent examines a patient, orders tests, diagnoses and treats."""
