"""Which layout a study's results have."""

from faceflow.results.all_pairs import AllPairs
from faceflow.results.forced_errors import ForcedSearches
from faceflow.results.listed_pairs import ListedPairs
from faceflow.results.result_set import ResultSet
from faceflow.results.searches import Searches

_OWN_LAYOUTS: dict[str, type[ResultSet]] = {"sensitivity": ForcedSearches, "pairs": ListedPairs, "components": AllPairs}


def layout_of(study: str) -> type[ResultSet]:
    return _OWN_LAYOUTS.get(study, Searches)
