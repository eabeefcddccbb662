"""One file for each step from a source to its codes, and from a photo to its matches."""
