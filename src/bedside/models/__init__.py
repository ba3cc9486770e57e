"""Every way to reach a model, behind one interface, and the guard on where case text may go."""
