"""Summaries, insights, exports and the web page."""
