"""Questions and doubts about the table that came out, whatever its source."""
