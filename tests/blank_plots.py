"""Stands in for drawing a plot. Workers import it."""


def draw(figure):
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1 1"><g id="figure_1"></g></svg>'
    return {"svg": svg, "pdf": b"%PDF", "png": b"PNG"}
