"""The SQL store, its migrations, and a study's files."""
