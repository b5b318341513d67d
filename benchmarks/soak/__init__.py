"""Write and query while faults strike, then hold every answer against the acknowledged writes."""
