"""Finding faces in cluttered scenes."""
