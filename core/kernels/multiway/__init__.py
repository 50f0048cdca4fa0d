"""ID3 and C4.5."""
