"""The files of `snugmap sync`: a project's manifest, and its lock. They need no database."""
