"""The stages that every study is made of: read, locate, train, enrol and search."""
