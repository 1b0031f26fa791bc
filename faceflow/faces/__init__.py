"""Decoding, detection, alignment, the appearance model and facial regions.

Points are (x, y) in pixels of the upright image, and (0, 0) is the centre of its top-left pixel.
Eye 1 is the one on the image's left. Images are uint8: (height, width) grey or (height, width, 3) RGB.
"""
