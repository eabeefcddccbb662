"""From a photo to an aligned face and its descriptor."""
