"""The facial-component study (Nam, Kang and Park, 2012): how well each region of the face tells people apart."""
