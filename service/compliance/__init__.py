"""What auditors and privacy officers do: verification, erasure, holds and retention."""
