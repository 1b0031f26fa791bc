"""faceflow beside its peers. Each module's `measure(data, scratch)` returns its figures."""
