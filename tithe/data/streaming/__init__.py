"""Parquet sources too large to decode whole. One worker scans them, and all read rows as they need them."""
