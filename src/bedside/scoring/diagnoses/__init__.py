"""The one matcher of diagnoses: whether an answer names the same disease as a reference."""
