"""Changes to a stored run: its data edited, or its references and answers corrected by a person."""
