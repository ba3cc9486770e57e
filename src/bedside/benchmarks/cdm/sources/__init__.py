"""Patients, from the layouts that they come in."""
