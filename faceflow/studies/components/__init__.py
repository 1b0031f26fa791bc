"""The facial-component study (Nam, Kang and Park): how well each region of the face tells people apart."""
