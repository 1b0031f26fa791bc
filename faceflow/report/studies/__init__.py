"""One module a study, named as `summary["study"]`, each with `page(summary, history) -> Page`."""
