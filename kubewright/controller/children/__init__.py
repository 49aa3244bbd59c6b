"""The objects that a controller keeps. `decide` says what may be done to each; the other modules do it."""
