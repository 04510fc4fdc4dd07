"""Identifying speakers as voices of a library, applying their profiles, and computing updates for the library."""
