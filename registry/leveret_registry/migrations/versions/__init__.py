"""One file for each revision of the schema, numbered from 1."""
