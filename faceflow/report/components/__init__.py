"""The parts of the facial-component study's page."""
