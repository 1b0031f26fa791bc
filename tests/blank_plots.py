"""Stands in for drawing a plot. Workers import it."""


def draw(figure):
    return {"svg": b'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1 1"></svg>', "pdf": b"%PDF", "png": b"PNG"}
