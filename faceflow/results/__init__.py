"""What a run has measured, the same for every study: layout, rates, comparisons, gates and exports."""
