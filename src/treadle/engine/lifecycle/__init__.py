"""How runs start and end: from a request, a step, a trigger or the calendar."""
