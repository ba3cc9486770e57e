"""CRAFT-MD: exam cases whose history a doctor has to ask for."""
