"""Files: table readers, record writers, escaping and atomic writes."""
