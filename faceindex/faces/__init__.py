"""From a photo to a row of numbers: decode, detect, align, describe."""
