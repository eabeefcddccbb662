"""How well an index, or a method, retrieves."""
