"""Face recognizers behind one interface: arrays in, arrays out."""
