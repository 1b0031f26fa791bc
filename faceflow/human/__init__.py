"""The participants' web page and the analysis of their answers."""
