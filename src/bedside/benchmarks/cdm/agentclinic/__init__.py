"""AgentClinic's open MedQA cases on MIMIC-CDM's ward."""
