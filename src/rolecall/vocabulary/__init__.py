"""Custom vocabulary: terms are boosted in the search, and output in the user's spelling."""

from rolecall.vocabulary.respelling import respell_terms
from rolecall.vocabulary.term_list import TermList, get_term_list

__all__ = ["TermList", "get_term_list", "respell_terms"]
